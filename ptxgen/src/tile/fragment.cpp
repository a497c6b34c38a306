#include <ptxgen/dsl/math.hpp>
#include <ptxgen/tile/fragment.hpp>

#include "tile/axes.hpp"
#include "tile/registers.hpp"

namespace ptxgen {

using detail::Emitter;
using isa::Mod;

WarpTile WarpTile::of(Builder& k, Extent block, Extent warps, Site site) {
  if (warps.rows < 1 || warps.cols < 1 || s64{warps.rows} * warps.cols * kWarpSize != k.threads()) {
    throw BuildError(site, fmt::format("{}x{} warps are not the block's {} threads", warps.rows,
                                       warps.cols, k.threads()));
  }
  if (block.rows < 1 || block.cols < 1 || block.rows % warps.rows != 0 ||
      block.cols % warps.cols != 0) {
    throw BuildError(site, fmt::format("a {}x{} tile does not divide among {}x{} warps", block.rows,
                                       block.cols, warps.rows, warps.cols));
  }
  const Extent extent{block.rows / warps.rows, block.cols / warps.cols};
  const Val<u32> warp = k.warp_index();
  return {warp / warps.cols * extent.rows, warp % warps.cols * extent.cols, extent};
}

Fragment::Fragment(Builder& k, Side side, Type element, int length, Site site)
    : Fragment(Emitter::of(k), side, element, length, site) {}

Fragment::Fragment(Emitter& emitter, Side side, Type element, int length, Site site)
    : side_(side), element_(element) {
  constexpr int kLongest = 4096;
  if (!detail::is_half(element) && !is_fp8(element))
    emitter.fail(site, "a fragment holds f16, bf16 or fp8, not {}", name_of(element));
  if (!(side == Side::A ? is_squares(length) : is_half_squares(length)))
    emitter.fail(site, "a fragment's length is a multiple of 16, not {}", length);
  if (length > kLongest)
    emitter.fail(site, "a fragment's length is up to {}, not {}", kLongest, length);
  for (int i = 0; i < length / 4; ++i)
    words_.emplace_back(emitter.variable(Type::U32, side == Side::A ? "lhs" : "rhs"));
}

Fragment Fragment::alias() const {
  Fragment other(side_, element_);
  for (const Var<u32>& word : words_) other.words_.emplace_back(word.untyped());
  return other;
}

Fragment Fragment::square(int index) const {
  Fragment part(side_, element_);
  for (const Var<u32>& word : std::span(words_).subspan(4 * static_cast<std::size_t>(index), 4))
    part.words_.emplace_back(word.untyped());
  return part;
}

void Fragment::load(const SharedTile& tile, Arg<u32> row, Arg<u32> col) {
  Emitter& emitter = emitter_of(tile.data());
  const Site site = row.site;
  const Emitter::Blame blame(emitter, site);
  const TileFormat& format = tile.format();
  if (format.element != element_)
    emitter.fail(site, "cannot load a fragment of {} from a tile of {}", name_of(element_),
                 name_of(format.element));
  if (!is_squares(length())) emitter.fail(site, "only a multiple of 16 columns can be loaded");
  const bool is_row_major = format.layout == Layout::RowMajor;
  const bool is_k_major = is_row_major == (side_ == Side::A);
  if (is_fp8(element_) && !is_k_major) emitter.fail(site, "ldmatrix cannot transpose fp8");
  if ((axes_of(format).inner + format.padding.value_or(0)) * size_of(element_) % 16 != 0)
    emitter.fail(site, "ldmatrix needs a tile whose lines are 16 bytes apart, or a multiple");
  const Extent own = side_ == Side::A ? Extent{length(), depth()} : Extent{depth(), length()};
  const auto overruns = [](const detail::Use& start, int count, int limit) {
    return (start.value.is_constant() ? start.value.bits : 0) + static_cast<u64>(count) >
           static_cast<u64>(limit);
  };
  if (overruns(row, own.rows, format.extent.rows) || overruns(col, own.cols, format.extent.cols)) {
    emitter.fail(site, "this {}x{} fragment reaches outside its {}x{} tile", own.rows, own.cols,
                 format.extent.rows, format.extent.cols);
  }

  // Each eight lanes give the eight lines of one quarter of a square.
  const Val<u32> thread(emitter.thread_index());
  const int in_pair = depth() / kDepth;
  const Val<u32> lane_row = is_row_major ? thread & 15 : (thread & 8) * in_pair;
  const Val<u32> right_half = (thread >> 1) & 8;
  const Val<u32> lane_col = is_row_major ? right_half * in_pair : right_half | (thread & 7);
  const Val<u32> first_row = lane_row + row;
  SharedTile::Cursor cursor = tile.from(first_row, lane_col + col);

  // The instruction wants the summed dimension to be the contiguous one.
  const Mod transposes = is_k_major ? Mod::None : Mod::Trans;
  for (std::size_t i = 0; i < words_.size(); i += 4) {
    const int along = static_cast<int>(i) * 4;
    const Shared<std::byte> line = side_ == Side::A ? cursor.at(along, 0) : cursor.at(0, along);
    emitter.emit(site, isa::Op::Ldmatrix,
                 {Mod::Sync, Mod::Aligned, Mod::M8n8, Mod::X4, transposes, Mod::Shared, Mod::B16},
                 {registers(emitter, site, words_[i], words_[i + 1], words_[i + 2], words_[i + 3]),
                  emitter.address(line.untyped(), site)});
  }
}

void Fragment::take(Accumulator& sums, int first_col, Site site) {
  if (side_ != Side::A || is_fp8(element_) || length() != sums.extent().rows ||
      first_col % kDepth != 0) {
    throw BuildError(
        site,
        "sums go to a 16-bit A fragment of as many rows, from a column that is a multiple of 16");
  }
  for (std::size_t word = 0; word < words_.size(); ++word) {
    const auto i = static_cast<int>(word / 4 * 2 + word % 2);
    const int j = first_col / 4 + static_cast<int>(word & 2);
    words_[word] = {pack(element_, {sums.own(i, j, site), site}, {sums.own(i, j + 1, site), site}),
                    site};
  }
}

Fragment load_a(const SharedTile& tile, const WarpTile& warp, int depth, Site site) {
  Fragment a(emitter_of(tile.data()), Fragment::Side::A, tile.format().element, warp.extent.rows,
             site);
  a.load(tile, {warp.row, site}, {depth, site});
  return a;
}

Fragment load_b(const SharedTile& tile, const WarpTile& warp, int depth, Site site) {
  Fragment b(emitter_of(tile.data()), Fragment::Side::B, tile.format().element, warp.extent.cols,
             site);
  b.load(tile, {depth, site}, {warp.col, site});
  return b;
}

}  // namespace ptxgen
