#include <numbers>
#include <ptxgen/detail/training.hpp>
#include <ptxgen/dsl/math.hpp>
#include <ptxgen/kernels/activation.hpp>

namespace ptxgen::kernels {
namespace {

constexpr f32 kLog2E = std::numbers::log2e_v<f32>;
constexpr f32 kCubic = 0.044715F;

/// x / (1 + 2^exponent). An infinite power gives zero.
Val<f32> gated(const Val<f32>& x, const Val<f32>& exponent, Type rounded_to) {
  const Val<f32> divisor = 1.0F + exp2_approx(exponent);
  const Val<f32> quotient = x * rcp_approx(divisor);
  // PTX does not promise that the reciprocal of 1 is 1, but 16 bits hide the difference.
  return size_of(rounded_to) == 2 ? quotient : select(divisor == 1.0F, x, quotient);
}

/// (1 + tanh u) / 2 is the sigmoid of 2u, which avoids tanh.approx. That may be off by 2^-11, which
/// would give a negative x an error in proportion to x, and not to its tiny result.
Val<f32> gelu_tanh(const Val<f32>& x, Type rounded_to) {
  constexpr f32 kLinear =
      -2 * kLog2E * std::numbers::sqrt2_v<f32> * std::numbers::inv_sqrtpi_v<f32>;
  return gated(x, x * fma(x * x, kCubic * kLinear, kLinear), rounded_to);
}

/// The normal distribution's tail beyond |x| is t × 2^(P(t) - x² log2(e) / 2), with
/// t = 1 / (1 + |x| / 4). P interpolates at Chebyshev nodes for |x| up to 14.5, past which the tail
/// underflows, and is within 3e-7.
Val<f32> normal_cdf(const Val<f32>& x) {
  constexpr f32 kHighestFirst[] = {-0.328386745F, 1.81840141F,  -3.81429712F,
                                   3.76250472F,   -2.15625533F, 1.13398193F,
                                   0.445377446F,  1.4656206F,   -3.32694672F};
  const Val<f32> t = rcp_approx(fma(abs(x), 0.25F, 1.0F));
  Vals<f32> horner{constant<f32>(kHighestFirst[0])};
  for (const f32 coefficient : std::span(kHighestFirst).subspan(1))
    horner.push_back(fma(horner.back(), t, coefficient));
  const Val<f32> tail = t * exp2_approx(fma(x * x, -kLog2E / 2, horner.back()));
  const Val<bool> is_negative = x < 0.0F;
  return select(is_negative, tail, 1.0F - tail);
}

/// The derivative of x × sigmoid(u), given u and x × u′.
Val<f32> slope_of_gated(const Val<f32>& u, const Val<f32>& growth) {
  const Val<f32> sigmoid = rcp_approx(1.0F + exp_approx(-u));
  const Val<f32> bend = sigmoid * (1.0F - sigmoid);
  // Far out, the growth may be infinite.
  return select(bend == 0.0F, sigmoid, fma(bend, growth, sigmoid));
}

/// max() would turn a NaN into 0.
Val<f32> relu(const Val<f32>& x) {
  const Val<f32> positive = max(x, 0.0F);
  return select(is_nan(x), x, positive);
}

}  // namespace

std::span<const Activation> all_activations() {
  using enum Activation;
  static constexpr Activation kAll[] = {None, Relu, Gelu, GeluErf, Silu};
  return kAll;
}

std::string_view name_of(Activation activation) {
  constexpr std::string_view kNames[] = {"none", "relu", "gelu", "gelu-erf", "silu"};
  return kNames[static_cast<std::size_t>(activation)];
}

Val<f32> slope_of(Activation activation, const Val<f32>& x) {
  constexpr f32 kRoot = std::numbers::sqrt2_v<f32> * std::numbers::inv_sqrtpi_v<f32>;
  switch (activation) {
    case Activation::Relu: return select(x <= 0.0F, 0.0F, 1.0F);
    case Activation::Gelu: {
      const Val<f32> square = x * x;
      const Val<f32> u = x * fma(square, 2 * kRoot * kCubic, 2 * kRoot);
      return slope_of_gated(u, x * fma(square, 6 * kRoot * kCubic, 2 * kRoot));
    }
    case Activation::GeluErf: {
      const Val<f32> density = exp2_approx(x * x * (-kLog2E / 2)) * (kRoot / 2);
      return fma(x, density, normal_cdf(x));
    }
    case Activation::Silu: return slope_of_gated(x, x);
    default: return constant<f32>(1.0F);
  }
}

Val<f32> activate(Activation activation, Arg<f32> x, Type rounded_to) {
  const Val<f32> value(x);
  switch (activation) {
    case Activation::Relu: return relu(value);
    case Activation::Gelu: return gelu_tanh(value, rounded_to);
    case Activation::GeluErf: return value * normal_cdf(value);
    case Activation::Silu: return gated(value, value * -kLog2E, rounded_to);
    default: return value;
  }
}

}  // namespace ptxgen::kernels
