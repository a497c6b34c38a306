#include "rows/scaling.hpp"

#include <limits>

namespace ptxgen::kernels {
namespace {

using Limits = std::numeric_limits<f32>;

/// From here up, the squares that vanished would not have mattered.
constexpr f32 kLeastSpread = 0x1p-110F;
/// Either way, this brings the sum and the mean of up to 2^31 squares among the normal numbers.
constexpr f32 kFactor = 0x1p102F;

/// Not so for a NaN, which may be the difference of two sums that overflowed.
Val<bool> is_finite(const Val<f32>& spread) { return spread <= Limits::max(); }

}  // namespace

Val<f32> quotient(const Val<f32>& a, const Val<f32>& b) {
  const Val<f32> reciprocal = rcp_approx(b);
  const Val<f32> estimate = a * reciprocal;
  return fma(fma(-estimate, b, a), reciprocal, estimate);
}

Val<bool> needs_scaling(const Val<f32>& spread) {
  const Val<bool> has_overflowed = !is_finite(spread);
  return has_overflowed | (spread < kLeastSpread);
}

Val<f32> scaling_for(const Val<f32>& spread, const Val<f32>& centre) {
  // Larger numbers that spread so little are all equal.
  const Val<bool> is_near_zero = abs(centre) < 1.0F;
  const Val<f32> upward = select(is_near_zero & (spread < kLeastSpread), kFactor, 1.0F);
  return select(is_finite(spread), upward, 1 / kFactor);
}

Val<f32> scaled_eps(const Val<f32>& eps, const Val<f32>& factor) {
  const Val<f32> least = select(eps > 0.0F, Limits::min(), 0.0F);
  return max(eps * factor * factor, least);
}

}  // namespace ptxgen::kernels
