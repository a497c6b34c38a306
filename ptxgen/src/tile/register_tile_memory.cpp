// A RegisterTile's way to and from global memory.
#include <algorithm>
#include <numeric>
#include <ptxgen/dsl/math.hpp>
#include <ptxgen/tile/register_tile.hpp>

#include "dsl/emitter.hpp"

namespace ptxgen {
namespace {

using detail::Emitter;

/// Calls `visit(i, j, count, address, exists)` for each access that a thread may have to make.
template <class Visit>
void for_each_access(const RegisterTile& tile, const Window& window, const Visit& visit) {
  const GlobalMatrix& matrix = window.matrix;
  const AxisLayout& cols = tile.layout().cols;
  const int element = size_of(matrix.element);
  const int count = std::clamp(matrix.alignment / element, 1, std::gcd(cols.run(), 8));
  const Val<u32> col = window.col + tile.col(0);
  // With a constant width, most columns need no test.
  const detail::Value width = (matrix.cols - window.col).untyped();
  const int spread = cols.length() - 1 - cols.step(tile.own_cols() - 1);
  const auto has_col = [&](int step) {
    const auto left = static_cast<s32>(width.bits) - step;
    if (width.is_constant() && (left <= 0 || left > spread)) return constant<bool>(left > 0);
    return cast<s32>(matrix.cols - col) > step;
  };

  for (int i = 0; i < tile.own_rows(); ++i) {
    const Val<u32> row = window.row + tile.row(i);
    const Val<bool> has_row = row < matrix.rows;
    const Val<u64> line =
        matrix.gather ? matrix.gather(row, has_row) : mul_wide(row, matrix.stride);
    const Global<std::byte> own = matrix.data.advanced(line + cast<u64>(col), element);
    for (int j = 0; j < tile.own_cols(); j += count)
      visit(i, j, count, own + cols.step(j) * element, has_row & has_col(cols.step(j)));
  }
}

Window as_row_major(const Window& window) {
  const GlobalMatrix& stored = window.matrix;
  return {{stored.data, stored.element, Layout::RowMajor, stored.cols, stored.rows, stored.stride,
           stored.alignment, stored.gather},
          window.col,
          window.row};
}

bool is_false(const Val<bool>& condition) {
  return condition.untyped().is_constant() && condition.untyped().bits == 0;
}

}  // namespace

void RegisterTile::load(const Window& from, Site site) {
  if (from.matrix.layout == Layout::ColumnMajor) return transposed().load(as_row_major(from), site);
  const Emitter::Blame blame(Emitter::of(*k_), site);
  for_each_access(
      *this, from,
      [&](int i, int j, int count, const Global<std::byte>& at, const Val<bool>& exists) {
        for (const Val<f32>& value : load_floats(at, from.matrix.element, count, exists))
          own(i, j++) = value;
      });
}

void RegisterTile::store(const Window& to, Site site) {
  if (to.matrix.layout == Layout::ColumnMajor) return transposed().store(as_row_major(to), site);
  Emitter& emitter = Emitter::of(*k_);
  const Emitter::Blame blame(emitter, site);
  for_each_access(
      *this, to,
      [&](int i, int j, int count, const Global<std::byte>& at, const Val<bool>& exists) {
        if (is_false(exists)) return;
        Vals<f32> values;
        for (int l = 0; l < count; ++l)
          values.emplace_back(emitter.pinned(own(i, j + l).untyped()));
        store_floats(at, to.matrix.element, values, exists);
      });
}

}  // namespace ptxgen
