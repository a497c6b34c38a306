#include "gemm/promotion.hpp"

namespace ptxgen::kernels {
namespace {

/// What is past the edge is never stored, so it may take the last row's or column's.
Val<f32> scale_at(const View& scales, const Val<u32>& row, const Val<u32>& col) {
  return load(scales.at({min(row, scales.size(0) - 1), min(col, scales.size(1) - 1)}).as<f32>());
}

}  // namespace

Vals<f32> Promotion::of_rows(const Val<u32>& step) const {
  Vals<f32> scales;
  for (int i = 0; i < totals_.own_rows(); ++i)
    scales.push_back(scale_at(in_.a_scale.value(), first_row_ + totals_.row(i), step));
  return scales;
}

Vals<f32> Promotion::factors(const Val<u32>& step) const {
  Vals<f32> products;
  if (in_.spec.scaling != GemmScaling::Blocks) return products;
  const Val<f32> of_b = scale_at(in_.b_scale.value(), step, first_col_ / kScaleBlock);
  for (const Val<f32>& of_a : of_rows(step)) products.push_back(of_a * of_b);
  return products;
}

void Promotion::add(RegisterTile& partial, const Vals<f32>& factors) {
  totals_.map([&](const Var<f32>& total, int i, int j) {
    return factors.empty() ? total + partial.own(i, j)
                           : fma(partial.own(i, j), factors[static_cast<std::size_t>(i)], total);
  });
}

void Promotion::finish() {
  if (in_.spec.scaling != GemmScaling::Outer) return;
  const Val<u32> zero = constant<u32>(0);
  totals_ *= of_rows(zero);
  Vals<f32> of_cols;
  for (int j = 0; j < totals_.own_cols(); ++j)
    of_cols.push_back(scale_at(in_.b_scale.value(), zero, first_col_ + totals_.col(j)));
  totals_.transposed() *= of_cols;
}

}  // namespace ptxgen::kernels
