#include <ptxgen/tile/fragment.hpp>

#include "dsl/emitter.hpp"
#include "tile/axes.hpp"

namespace ptxgen {
namespace {

using detail::Emitter;
using isa::Mod;

constexpr int kSquare = 16;

bool is_squares(int length) { return length > 0 && length <= 1024 && length % kSquare == 0; }

template <class... Vars>
ir::Operand registers(Emitter& emitter, Site site, const Vars&... vars) {
  return ir::Operand::vector({emitter.atom({vars.untyped(), site})...});
}

}  // namespace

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
    : Fragment(k.emitter(), side, element, length, site) {}

Fragment::Fragment(Emitter& emitter, Side side, Type element, int length, Site site)
    : side_(side), element_(element) {
  if (element != Type::F16 && element != Type::BF16)
    emitter.fail(site, "a fragment holds f16 or bf16, not {}", name_of(element));
  if (!is_squares(length))
    emitter.fail(site, "a fragment's length is a multiple of 16, not {}", length);
  for (int i = 0; i < length / 4; ++i)
    words_.emplace_back(emitter.variable(Type::U32, side == Side::A ? "lhs" : "rhs"));
}

void Fragment::load(const SharedTile& tile, Arg<u32> row, Arg<u32> col) {
  Emitter& emitter = emitter_of(tile.data());
  const Site site = row.site;
  const Emitter::Blame blame(emitter, site);
  const TileFormat& format = tile.format();
  if (format.element != element_)
    emitter.fail(site, "cannot load a fragment of {} from a tile of {}", name_of(element_),
                 name_of(format.element));
  const Axes<int> axes = in_memory(format.layout, format.extent.rows, format.extent.cols);
  if ((axes.inner + format.padding.value_or(0)) % 8 != 0)
    emitter.fail(site, "ldmatrix needs a tile whose lines are 16 bytes apart, or a multiple");
  const Extent own = side_ == Side::A ? Extent{length(), kDepth} : Extent{kDepth, length()};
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
  const bool is_row_major = format.layout == Layout::RowMajor;
  const Val<u32> lane_row = thread & (is_row_major ? 15 : 8);
  const Val<u32> right_half = (thread >> 1) & 8;
  const Val<u32> lane_col = is_row_major ? right_half : right_half | (thread & 7);
  const Val<u32> first_row = lane_row + row;
  SharedTile::Cursor cursor = tile.from(first_row, lane_col + col);

  // The instruction wants the summed dimension to be the contiguous one.
  const Mod transposes = is_row_major == (side_ == Side::A) ? Mod::None : Mod::Trans;
  for (std::size_t i = 0; i < words_.size(); i += 4) {
    const int along = static_cast<int>(i) * 4;
    const Shared<std::byte> line = side_ == Side::A ? cursor.at(along, 0) : cursor.at(0, along);
    emitter.emit(site, isa::Op::Ldmatrix,
                 {Mod::Sync, Mod::Aligned, Mod::M8n8, Mod::X4, transposes, Mod::Shared, Mod::B16},
                 {registers(emitter, site, words_[i], words_[i + 1], words_[i + 2], words_[i + 3]),
                  emitter.address(line.untyped(), site)});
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

Accumulator::Accumulator(Builder& k, Extent extent, Site site) : k_(&k), extent_(extent) {
  if (!is_squares(extent.rows) || !is_squares(extent.cols)) {
    throw BuildError(site, fmt::format("an accumulator's sides are multiples of 16, not {}x{}",
                                       extent.rows, extent.cols));
  }
  for (int i = 0; i < own_rows() * own_cols(); ++i)
    sums_.push_back(k.var<f32>({0.0F, site}, "sum"));
}

Var<f32>& Accumulator::own(int i, int j, Site site) {
  if (i < 0 || i >= own_rows() || j < 0 || j >= own_cols()) {
    throw BuildError(site, fmt::format("a thread holds {}x{} sums, so none is at {},{}", own_rows(),
                                       own_cols(), i, j));
  }
  // The four registers of one mma are consecutive.
  const int index = (i / 2 * (own_cols() / 2) + j / 2) * 4 + i % 2 * 2 + j % 2;
  return sums_[static_cast<std::size_t>(index)];
}

void Accumulator::add_product(const Fragment& a, const Fragment& b, Site site) {
  Emitter& emitter = k_->emitter();
  if (a.side() != Fragment::Side::A || b.side() != Fragment::Side::B)
    emitter.fail(site, "a product takes an A fragment, then a B fragment");
  if (a.element() != b.element())
    emitter.fail(site, "cannot multiply {} by {}", name_of(a.element()), name_of(b.element()));
  if (Extent{a.length(), b.length()} != extent_) {
    emitter.fail(site, "the product is {}x{} and the accumulator {}x{}", a.length(), b.length(),
                 extent_.rows, extent_.cols);
  }
  const Mod element = isa::modifier_for(a.element());
  const auto multiply = [&](Mod shape, const ir::Operand& sums, ir::Operand lhs, ir::Operand rhs) {
    emitter.emit(
        site, isa::Op::Mma,
        {Mod::Sync, Mod::Aligned, shape, Mod::Row, Mod::Col, Mod::F32, element, element, Mod::F32},
        {sums, std::move(lhs), std::move(rhs), sums});
  };
  const auto group = [&](const auto&... vars) { return registers(emitter, site, vars...); };

  for (int i = 0; i < own_rows(); i += 2) {
    for (int j = 0; j < own_cols(); j += 2) {
      const ir::Operand sums = group(own(i, j), own(i, j + 1), own(i + 1, j), own(i + 1, j + 1));
      const Var<u32>* lhs = &a.words_[2 * static_cast<std::size_t>(i)];
      const Var<u32>* rhs = &b.words_[static_cast<std::size_t>(j)];
      if (emitter.target().sm >= 80) {
        multiply(Mod::M16n8k16, sums, group(lhs[0], lhs[1], lhs[2], lhs[3]), group(rhs[0], rhs[1]));
      } else {
        multiply(Mod::M16n8k8, sums, group(lhs[0], lhs[1]), group(rhs[0]));
        multiply(Mod::M16n8k8, sums, group(lhs[2], lhs[3]), group(rhs[1]));
      }
    }
  }
}

void Accumulator::store(const SharedTile& to, int first_row, Site site) {
  const Emitter::Blame blame(k_->emitter(), site);
  const TileFormat& format = to.format();
  const int rows = format.extent.rows;
  if (format.layout != Layout::RowMajor || format.extent.cols != extent_.cols ||
      format.padding.value_or(0) % 2 != 0 || first_row < 0 || first_row % 8 != 0 || rows % 8 != 0 ||
      first_row > extent_.rows - rows) {
    throw BuildError(site, fmt::format("the tile must be row-major, {} columns wide and evenly "
                                       "padded, and take whole groups of 8 of the {} rows",
                                       extent_.cols, extent_.rows));
  }
  const Val<u32> lane = k_->lane();
  const Val<u32> lane_row = lane / 4;
  SharedTile::Cursor cursor = to.from(lane_row, lane % 4 * 2);
  for (int row = 0; row < rows; row += 8) {
    const int i = (first_row + row) / 8;
    for (int j = 0; j < own_cols(); j += 2) {
      const Vals<f32> pair{Val<f32>(k_->emitter().pinned(own(i, j).untyped())),
                           Val<f32>(k_->emitter().pinned(own(i, j + 1).untyped()))};
      store_floats(cursor.at(row, j * 4), format.element, pair);
    }
  }
}

}  // namespace ptxgen
