#include <ptxgen/dsl/math.hpp>
#include <ptxgen/tile/mma_atom.hpp>
#include <ptxgen/tile/warpgroup.hpp>

#include "tile/descriptors.hpp"
#include "tile/registers.hpp"

namespace ptxgen {
namespace {

using detail::Emitter;
using ir::Atom;

constexpr int kRows = WarpgroupSums::kRows;
constexpr int kSquare = 16;

Extent warp_share(Extent extent, Site site) {
  if (extent.rows < kRows || extent.rows % kRows != 0 || extent.cols < 8 || extent.cols % 8 != 0 ||
      extent.cols > 256) {
    throw BuildError(site, fmt::format("a warpgroup's sums are a multiple of 64 rows by a multiple "
                                       "of 8 columns up to 256, not {}x{}",
                                       extent.rows, extent.cols));
  }
  return {extent.rows / 4, extent.cols};
}

bool has_only_warps(const Builder& k) {
  return MmaAtom::team_with_tma(k.target()) == MmaAtom::Team::Warp;
}

void check_b(const Emitter& emitter, const TileFormat& b, Extent wanted, int step, Site site) {
  if (b.extent == wanted && wanted.rows % step == 0) return;
  emitter.fail(site, "b must be {}x{}, with a multiple of {} rows, and is {}x{}", wanted.rows,
               wanted.cols, step, b.extent.rows, b.extent.cols);
}

}  // namespace

WarpgroupSums::WarpgroupSums(Builder& k, Extent extent, Site site)
    : WarpgroupSums(k, extent, RegisterLayout::of_wgmma(extent), site) {}

WarpgroupSums::WarpgroupSums(Builder& k, Extent extent, RegisterLayout layout, Site site)
    : k_(&k), of_warp_(k, warp_share(extent, site), std::move(layout), site) {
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
  check_b(emitter, right, {depth, own.cols}, atom.depth, site);
  const Descriptors of_b(b.transposed(), constant<u32>(0), atom.team, site);
  const isa::Mnemonic wgmma = isa::read_mnemonic(atom.mnemonic(own.cols)).value();
  std::vector<ir::Operand> sums;
  for (int i = 0; i < of_warp_.own_rows(); i += 2)
    sums.push_back(corners_of(of_warp_, i, 0, of_warp_.own_cols(), emitter, site));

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

void WarpgroupSums::multiply_by_warps(int depth, const std::function<Fragment(int col)>& left,
                                      const AsyncTile& b, Update update, Site site) {
  const Type element = b.format().element;
  const int cols = extent().cols;
  const int step = 2 * Fragment::kDepth / size_of(element);
  check_b(Emitter::of(*k_), b.format(), {depth, cols}, step, site);
  if (update == Update::Replace) of_warp_.clear();
  for (int at = 0; at < depth; at += step) {
    const Fragment lhs = left(at);
    for (int col = 0; col < cols; col += kSquare) {
      Fragment rhs(*k_, Fragment::Side::B, element, kSquare, site);
      rhs.load(b, at, col);
      of_warp_.add_product(lhs, rhs, col, site);
    }
  }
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
  if (has_only_warps(*k_)) {
    const auto load_slice = [&](int col) {
      Fragment slice(*k_, Fragment::Side::A, format.element, of_warp_.extent().rows, site);
      const Val<u32> top = k_->warp_index() % 4 * kSquare + first_row;
      for (int band = 0; band * kRows < extent().rows; ++band)
        slice.square(band).load(a, top + band * kRows, col);
      return slice;
    };
    return multiply_by_warps(format.extent.cols, load_slice, b, update, site);
  }
  const Descriptors of_a(a, Val<u32>(first_row), MmaAtom::Team::Warpgroup, site);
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
  if (has_only_warps(*k_)) {
    const auto slice_at = [&](int col) { return a[static_cast<std::size_t>(col / depth)].alias(); };
    return multiply_by_warps(static_cast<int>(a.size()) * depth, slice_at, b, update, site);
  }
  const auto left = [&](int row, int col) {
    const Var<u32>* words =
        &a[static_cast<std::size_t>(col / depth)].words_[static_cast<std::size_t>(row / kRows) * 4];
    return registers(emitter, site, words[0], words[1], words[2], words[3]);
  };
  multiply(element, static_cast<int>(a.size()) * depth, left, std::nullopt, b, update, site);
}

void await_products(Builder& k, int unfinished, Site site) {
  if (!has_only_warps(k))
    return Emitter::of(k).emit(site, "wgmma.wait_group.sync.aligned", {Atom::integer(unfinished)});
  // What is left is to keep TMA's next load from overtaking the warp's `ldmatrix`.
  publish_stores(k, site);
  k.warp_barrier();
}

}  // namespace ptxgen
