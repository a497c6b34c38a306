// How the tensor cores of Ada and Hopper add up products of fp8.
#pragma once

#include <array>

#include "isa/table.hpp"

namespace ptxgen::cpu {

/// A run of products is added to the accumulator at once. Every term is first cut to 13 fraction
/// bits below the largest exponent among them, and an f32 result is cut to 13 bits too. So a long
/// sum loses its small terms, unless the kernel moves it to other registers now and then.
class Fp8Sums {
 public:
  static constexpr std::size_t kWidth = 32;
  /// A value for each of some independent sums.
  using Row = std::array<f32, kWidth>;

  explicit Fp8Sums(const isa::MatrixFormats& formats);

  /// Adds a[k] × b[k], for each k below `depth`, as one run. `a` and `b` are rows, end to end.
  void add(Row& sums, const f32* a, const f32* b, std::size_t depth) const;

 private:
  // The least power of two that is not subnormal, in each format.
  f32 least_a_;
  f32 least_b_;
  f32 least_c_;
  bool is_f16_;
};

}  // namespace ptxgen::cpu
