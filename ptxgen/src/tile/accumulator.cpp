#include <ptxgen/tile/fragment.hpp>
#include <ptxgen/tile/mma_atom.hpp>

#include "tile/registers.hpp"

namespace ptxgen {

using detail::Emitter;

namespace {

RegisterLayout layout_for(Extent extent, Site site) {
  if (!is_squares(extent.rows) || !is_half_squares(extent.cols)) {
    throw BuildError(
        site, fmt::format("an accumulator has a multiple of 16 rows and of 8 columns, not {}x{}",
                          extent.rows, extent.cols));
  }
  return RegisterLayout::of_mma(extent);
}

}  // namespace

Accumulator::Accumulator(Builder& k, Extent extent, Site site)
    : Accumulator(k, extent, layout_for(extent, site), site) {}

void Accumulator::add_product(const SharedTile& a, Arg<u32> first_row, const SharedTile& b) {
  constexpr int kStep = 4;
  const Emitter::Blame blame(Emitter::of(builder()), first_row.site);
  const TileFormat& left = a.format();
  const TileFormat& right = b.format();
  const int depth = left.extent.cols;
  if (left.layout != Layout::RowMajor || right.extent != Extent{depth, extent_.cols} ||
      depth % kStep != 0 || (left.padding.value_or(0) | right.padding.value_or(0)) % kStep != 0) {
    throw BuildError(
        first_row.site,
        fmt::format("the tiles must be row-major by {}x{}, their depth and paddings multiples of 4",
                    depth, extent_.cols));
  }
  const Val<u32> row = first_own_row() + first_row;
  const Val<u32> col = first_own_col();
  // Beside so many sums, the loads of a deeper step would spill.
  const bool is_crowded = own_rows() * own_cols() >= 128;
  // With so few, Blackwell's assembler would unroll until the loads spill what else is live.
  const bool is_slight = own_rows() * own_cols() <= 4 && builder().target().sm >= 100;
  const int step = is_crowded ? kStep / 2 : kStep;
  builder().for_(0, depth, step, [&](const Val<u32>& at) {
    if (is_crowded || is_slight) builder().no_unroll();
    SharedTile::Cursor in_a = a.from(row, at);
    SharedTile::Cursor in_b = b.from(at, col);
    std::vector<Vals<f32>> rows;
    rows.reserve(static_cast<std::size_t>(own_rows()));
    for (int i = 0; i < own_rows(); ++i)
      rows.push_back(load_floats(in_a.at(row_step(i), 0), left.element, step));
    const auto add_terms = [&](int j, std::size_t l, const Val<f32>& factor) {
      for (int i = 0; i < own_rows(); ++i)
        own(i, j) = fma(rows[static_cast<std::size_t>(i)][l], factor, own(i, j));
    };
    // Each read of b runs along whichever dimension is contiguous.
    if (right.layout == Layout::ColumnMajor) {
      for (int j = 0; j < own_cols(); ++j) {
        const Vals<f32> column = load_floats(in_b.at(0, col_step(j)), right.element, step);
        for (std::size_t l = 0; l < rows[0].size(); ++l) add_terms(j, l, column[l]);
      }
      return;
    }
    for (std::size_t l = 0; l < rows[0].size(); ++l) {
      for (int j = 0; j < own_cols(); j += 2) {
        const Vals<f32> pair =
            load_floats(in_b.at(static_cast<int>(l), col_step(j)), right.element, 2);
        add_terms(j, l, pair[0]);
        add_terms(j + 1, l, pair[1]);
      }
    }
  });
}

void Accumulator::add_product(const Fragment& a, const Fragment& b, Site site) {
  if (b.side() == Fragment::Side::B && b.length() != extent_.cols) {
    throw BuildError(site, fmt::format("the product has {} columns and the accumulator {}",
                                       b.length(), extent_.cols));
  }
  add_product(a, b, 0, site);
}

void Accumulator::add_product(const Fragment& a, const Fragment& b, int first_col, Site site) {
  Emitter& emitter = Emitter::of(builder());
  if (a.side() != Fragment::Side::A || b.side() != Fragment::Side::B)
    emitter.fail(site, "a product takes an A fragment, then a B fragment");
  const MmaAtom& atom =
      MmaAtom::require(MmaAtom::Team::Warp, a.element(), b.element(), emitter.target(), site);
  if (a.length() != extent_.rows || first_col < 0 || first_col % 8 != 0 ||
      first_col > extent_.cols - b.length()) {
    emitter.fail(site, "a {}x{} product does not fit a {}x{} accumulator at column {}", a.length(),
                 b.length(), extent_.rows, extent_.cols, first_col);
  }
  const isa::Mnemonic mma = isa::read_mnemonic(atom.mnemonic(atom.most_cols)).value();
  const auto multiply = [&](const ir::Operand& sums, ir::Operand lhs, ir::Operand rhs) {
    emitter.emit(site, mma.op, mma.modifiers, {sums, std::move(lhs), std::move(rhs), sums});
  };
  const auto group = [&](const auto&... vars) { return registers(emitter, site, vars...); };

  for (int i = 0; i < own_rows(); i += 2) {
    for (int j = 0; j < b.length() / 4; j += 2) {
      const int at = first_col / 4 + j;
      const ir::Operand sums =
          group(own(i, at), own(i, at + 1), own(i + 1, at), own(i + 1, at + 1));
      const Var<u32>* lhs = &a.words_[2 * static_cast<std::size_t>(i)];
      const Var<u32>* rhs = &b.words_[static_cast<std::size_t>(j)];
      if (atom.depth == a.depth()) {
        multiply(sums, group(lhs[0], lhs[1], lhs[2], lhs[3]), group(rhs[0], rhs[1]));
      } else {
        multiply(sums, group(lhs[0], lhs[1]), group(rhs[0]));
        multiply(sums, group(lhs[2], lhs[3]), group(rhs[1]));
      }
    }
  }
}

}  // namespace ptxgen
