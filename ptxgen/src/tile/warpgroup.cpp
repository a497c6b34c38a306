#include <ptxgen/dsl/math.hpp>
#include <ptxgen/tile/mma_atom.hpp>
#include <ptxgen/tile/warpgroup.hpp>

#include "tile/axes.hpp"
#include "tile/registers.hpp"

namespace ptxgen {
namespace {

using detail::Emitter;
using ir::Atom;

constexpr int kRows = WarpgroupSums::kRows;

Extent warp_share(Extent extent, Site site) {
  if (extent.rows < kRows || extent.rows % kRows != 0 || extent.cols < 8 || extent.cols % 8 != 0 ||
      extent.cols > 256) {
    throw BuildError(site, fmt::format("a warpgroup's sums are a multiple of 64 rows by a multiple "
                                       "of 8 columns up to 256, not {}x{}",
                                       extent.rows, extent.cols));
  }
  return {extent.rows / 4, extent.cols};
}

/// The matrix descriptors of an operand whose columns are the summed dimension: A, or B transposed.
class Descriptors {
 public:
  Descriptors(const AsyncTile& tile, const Val<u32>& first_row, Site site)
      : format_(checked(tile.format(), site)), lower_(lower_word(tile, first_row)) {}

  /// Of the slice that begins at a column, some rows below the first.
  Val<u64> at(int row, int col) const {
    const int width = panel_width(format_);
    const u64 swizzle = width == 128 ? 1 : width == 64 ? 2 : 3;
    const u64 between_eight_lines = static_cast<u64>(8 * width / kUnit);
    return cast<u64>(lower_ + offset_of(row, col) / kUnit) |
           (swizzle << 62 | between_eight_lines << 32);
  }

 private:
  static constexpr int kUnit = 16;
  static constexpr u32 kAddressMask = 0x3ffff;

  static const TileFormat& checked(const TileFormat& format, Site site) {
    const bool is_k_major_fp8 = is_fp8(format.element) && format.layout == Layout::RowMajor;
    if (format.padding || panel_width(format) < 32 ||
        !(detail::is_half(format.element) || is_k_major_fp8)) {
      throw BuildError(site,
                       "wgmma takes swizzled tiles of f16, bf16 or K-major fp8, in multiples of 32 "
                       "bytes a line");
    }
    return format;
  }

  int panel_bytes() const { return axes_of(format_).outer * panel_width(format_); }

  /// Before the swizzle, which the hardware applies to the whole address.
  int offset_of(int row, int col) const {
    const int width = panel_width(format_);
    const Axes<int> at = in_memory(format_.layout, row, col);
    const int byte = at.inner * size_of(format_.element);
    return byte / width * panel_bytes() + at.outer * width + byte % width;
  }

  /// The address, and the distance between panels. A slice of a row-major tile lies in one panel.
  Val<u32> lower_word(const AsyncTile& tile, const Val<u32>& first_row) const {
    const detail::Pointer start =
        tile.data().advanced(first_row / kRows, offset_of(kRows, 0)).untyped();
    const Val<u32> address = Val<u32>(start.base) + static_cast<u32>(start.offset);
    const int between_panels = format_.layout == Layout::RowMajor ? 1 : panel_bytes() / kUnit;
    return (address & kAddressMask) / kUnit | between_panels << 16;
  }

  TileFormat format_;
  Val<u32> lower_;
};

}  // namespace

WarpgroupSums::WarpgroupSums(Builder& k, Extent extent, Site site)
    : k_(&k), of_warp_(k, warp_share(extent, site), RegisterLayout::of_wgmma(extent), site) {
  if (k.threads() % kWarpgroupSize != 0)
    throw BuildError(site, fmt::format("{} threads are not whole warpgroups", k.threads()));
}

/// `left(row, col)` gives the operand for 64 rows of a slice of a.
template <class Left>
void WarpgroupSums::multiply(Type element, int depth, const Left& left,
                             std::optional<Layout> layout_of_a, const AsyncTile& b, Update update,
                             Site site) {
  Emitter& emitter = Emitter::of(*k_);
  const Extent own = extent();
  const TileFormat& right = b.format();
  const MmaAtom& atom =
      MmaAtom::require(MmaAtom::Team::Warpgroup, element, right.element, emitter.target(), site);
  if (right.extent != Extent{depth, own.cols} || depth % atom.depth != 0) {
    emitter.fail(site, "b must be {}x{}, with a multiple of {} rows, and is {}x{}", depth, own.cols,
                 atom.depth, right.extent.rows, right.extent.cols);
  }
  const Descriptors of_b(b.transposed(), constant<u32>(0), site);
  const isa::Mnemonic wgmma = isa::read_mnemonic(atom.mnemonic(own.cols)).value();
  std::vector<ir::Operand> sums;
  for (int i = 0; i < of_warp_.own_rows(); i += 2) {
    std::vector<Atom> atoms;
    for (int j = 0; j < of_warp_.own_cols(); j += 2) {
      for (const int corner : {0, 1, 2, 3})
        atoms.push_back(
            emitter.atom({of_warp_.own(i + corner / 2, j + corner % 2).untyped(), site}));
    }
    sums.push_back(ir::Operand::vector(std::move(atoms)));
  }

  emitter.emit(site, "wgmma.fence.sync.aligned");
  for (int col = 0; col < depth; col += atom.depth) {
    const Atom rhs = emitter.atom(Arg<u64>(of_b.at(0, col)));
    const Atom adds = Atom::integer(update == Update::Add || col != 0 ? 1 : 0);
    for (std::size_t i = 0; i < sums.size(); ++i) {
      std::vector<ir::Operand> operands{
          sums[i],         left(static_cast<int>(i) * atom.rows, col), rhs, adds, Atom::integer(1),
          Atom::integer(1)};
      // An operand counts as transposed unless the summed dimension is its contiguous one.
      if (layout_of_a && !is_fp8(element))
        operands.emplace_back(Atom::integer(layout_of_a == Layout::RowMajor ? 0 : 1));
      if (!is_fp8(element))
        operands.emplace_back(Atom::integer(right.layout == Layout::RowMajor ? 1 : 0));
      emitter.emit(site, wgmma.op, wgmma.modifiers, std::move(operands));
    }
  }
  emitter.emit(site, "wgmma.commit_group.sync.aligned");
}

void WarpgroupSums::start_product(const AsyncTile& a, Arg<u32> first_row, const AsyncTile& b,
                                  Update update) {
  Emitter& emitter = Emitter::of(*k_);
  const Site site = first_row.site;
  const Emitter::Blame blame(emitter, site);
  const TileFormat& format = a.format();
  const u64 least_row = first_row.value.is_constant() ? first_row.value.bits : 0;
  if (least_row % kRows != 0 || static_cast<s64>(least_row) + extent().rows > format.extent.rows) {
    emitter.fail(site, "a has {} rows, and cannot give {} from row {}, a multiple of 64",
                 format.extent.rows, extent().rows, least_row);
  }
  const Descriptors of_a(a, Val<u32>(first_row), site);
  const auto left = [&](int row, int col) {
    return ir::Operand(emitter.atom(Arg<u64>(of_a.at(row, col))));
  };
  multiply(format.element, format.extent.cols, left, format.layout, b, update, site);
}

void WarpgroupSums::start_product(const std::vector<Fragment>& a, const AsyncTile& b, Update update,
                                  Site site) {
  Emitter& emitter = Emitter::of(*k_);
  const Emitter::Blame blame(emitter, site);
  const Type element = b.format().element;
  for (const Fragment& slice : a) {
    if (slice.side() != Fragment::Side::A || slice.length() != of_warp_.extent().rows ||
        slice.element() != element) {
      emitter.fail(site, "each slice must be an A fragment of {} rows of {}",
                   of_warp_.extent().rows, name_of(element));
    }
  }
  const int depth = a.empty() ? 0 : a.front().depth();
  const auto left = [&](int row, int col) {
    const Var<u32>* words =
        &a[static_cast<std::size_t>(col / depth)].words_[static_cast<std::size_t>(row / kRows) * 4];
    return registers(emitter, site, words[0], words[1], words[2], words[3]);
  };
  multiply(element, static_cast<int>(a.size()) * depth, left, std::nullopt, b, update, site);
}

void await_products(Builder& k, int unfinished, Site site) {
  Emitter::of(k).emit(site, "wgmma.wait_group.sync.aligned", {Atom::integer(unfinished)});
}

}  // namespace ptxgen
