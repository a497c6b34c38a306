#pragma once

#include <ptxgen/dsl/packed.hpp>

namespace ptxgen::detail {

/// Two fp8 in the lower half of a word. They round to nearest, and saturate.
Val<u32> narrow_to_fp8(Type element, Arg<f32> first, Arg<f32> second);

}  // namespace ptxgen::detail
