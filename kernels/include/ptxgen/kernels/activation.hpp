#pragma once

#include <ptxgen/dsl/value.hpp>
#include <span>
#include <string_view>

namespace ptxgen::kernels {

enum class Activation : std::uint8_t {
  None,
  Relu,
  Gelu,  ///< the tanh form
  GeluErf,
  Silu,
};

std::span<const Activation> all_activations();
/// "none", "relu", "gelu", "gelu-erf" or "silu".
std::string_view name_of(Activation activation);

/// Emits an activation, good to about 1e-6 of its argument. A NaN stays a NaN, and nothing
/// overflows on the way to a finite result. It is shorter if the result will be `rounded_to` f16 or
/// bf16.
Val<f32> activate(Activation activation, Arg<f32> x, Type rounded_to = Type::F32);

}  // namespace ptxgen::kernels
