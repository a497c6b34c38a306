// The arithmetic that keeps a norm right over the whole range of f32.
//
// The squares of numbers from about 1e19 overflow, and those of numbers below 1e-19 vanish. A norm
// first takes its statistics as if neither happened. If they show that one did, it takes them again
// from its inputs times a power of two, which cancels in the result.
#pragma once

#include <ptxgen/dsl/math.hpp>

namespace ptxgen::kernels {

/// A fast a / b that is exact where f32 holds the result, so that equal numbers are at no distance
/// from their mean. `b` is a count or the like: finite, and 1 or more.
Val<f32> quotient(const Val<f32>& a, const Val<f32>& b);

/// Whether the squares of a type's numbers can leave the range of f32.
constexpr bool may_need_scaling(Type type) { return type != Type::F16; }

/// `spread` is what a norm takes the root of: a mean square plus eps.
Val<bool> needs_scaling(const Val<f32>& spread);

/// The power of two for inputs that have that spread about `centre`; 1 if they need none.
Val<f32> scaling_for(const Val<f32>& spread, const Val<f32>& centre);

/// The eps for inputs that have been multiplied by `factor`. It is 0 only if it was before.
Val<f32> scaled_eps(const Val<f32>& eps, const Val<f32>& factor);

}  // namespace ptxgen::kernels
