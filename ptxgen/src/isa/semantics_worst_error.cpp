// The approximate instructions at the edge of the manual's bounds.
#include <cmath>
#include <numbers>

#include "isa/semantics_parts.hpp"

namespace ptxgen::isa {
namespace {

/// The results that an instruction may give: those within `error` of `centre`.
struct Interval {
  double centre;
  double error;
};

Interval relative(double value, double ratio) { return {value, std::fabs(value) * ratio}; }

Interval in_f32_ulps(double value, int ulps) {
  return {value, std::ldexp(ulps, std::max(std::ilogb(value), -126) - 23)};
}

/// The manual promises nothing past 100π. There the error is taken to grow with the angle.
double error_of_sine(double angle) {
  const double turns = std::fabs(angle) / (2 * std::numbers::pi);
  return turns <= 1 ? std::exp2(-20.5) : std::exp2(-14.7) * std::max(turns / 50, 1.0);
}

/// `rounded` is the correctly rounded result.
Interval allowed(Op op, Mod format, double a, double b, double rounded) {
  switch (op) {
    case Op::Div: return in_f32_ulps(a / b, 2);
    case Op::Rcp: return in_f32_ulps(1 / a, 1);
    case Op::Sqrt: return relative(std::sqrt(a), 0x1p-23);
    case Op::Rsqrt: return relative(1 / std::sqrt(a), std::exp2(-22.9));
    case Op::Sin: return {std::sin(a), error_of_sine(a)};
    case Op::Cos: return {std::cos(a), error_of_sine(a)};
    case Op::Lg2:
      return a > 0.5 && a < 2 ? Interval{std::log2(a), 0x1p-22} : relative(std::log2(a), 0x1p-22);
    case Op::Ex2:
      if (format != Mod::F32)
        return relative(std::exp2(a), std::exp2(format == Mod::F16 ? -9.9 : -7));
      // Below a power of two, the steps are half as long.
      return {rounded, in_f32_ulps(rounded * (1 - 0x1p-23), 2).error};
    default:
      if (format == Mod::F32) return relative(std::tanh(a), 0x1p-11);
      return {std::tanh(a), std::exp2(format == Mod::F16 ? -10.987 : -8)};
  }
}

double within_range(Op op, double value, double rounded) {
  if (op == Op::Sin || op == Op::Cos || op == Op::Tanh) return std::clamp(value, -1.0, 1.0);
  if (op == Op::Lg2) return value;
  return rounded > 0 ? std::max(value, 0.0) : std::min(value, -0.0);
}

/// Whether the manual gives the very result, or that has overflowed or vanished.
bool is_special(Op op, Mod format, double a, double rounded) {
  if (a == 0 || !std::isfinite(a) || !std::isfinite(rounded)) return true;
  if (op == Op::Tanh && format == Mod::F32) return std::fabs(a) < 0x1p-126;
  return rounded == 0 && op != Op::Lg2;
}

bool errs_upward(u64 seed, Op op, u64 a, u64 b) {
  if (seed == 1 || seed == 2) return seed == 1;
  u64 state = 0;
  for (const u64 word : {seed, static_cast<u64>(op), a, b}) {
    state = (state + word + 1) * 0x9e37'79b9'7f4a'7c15;
    state ^= state >> 32;
  }
  return (state & 1) != 0;
}

u64 worst_element(const Operation& operation, Mod format, u64 a_bits, u64 b_bits, u64 best,
                  u64 seed) {
  const Op op = operation.op;
  const double a = read_float(a_bits, format, operation.flush);
  const double b = read_float(b_bits, format, operation.flush);
  const double rounded = decode_float(best, format);
  if (is_special(op, format, a, rounded)) return best;

  const auto [centre, error] = allowed(op, format, a, b, rounded);
  const bool is_upward = errs_upward(seed, op, a_bits, b_bits);
  const double edge = within_range(op, is_upward ? centre + error : centre - error, rounded);
  const u64 worst = encode_float(edge, format, is_upward ? Rounding::Down : Rounding::Up);
  // Among subnormals, no number at all may lie within a relative bound.
  if (std::fabs(decode_float(worst, format) - centre) > error) return best;
  return operation.flush ? flush_subnormal(worst, format) : worst;
}

}  // namespace

u64 evaluate_with_worst_error(const Operation& operation, const Sources& sources, u64 seed) {
  const u64 best = evaluate(operation, sources);
  if (operation.type == Type::F64) return best;
  const Mod format = element_of(operation.format);
  const auto bits = static_cast<u64>(bits_in(format));
  const u64 divisor = operation.op == Op::Div ? sources[1] & low_bits(bits) : 0;
  const auto element = [&](u64 shift) {
    return worst_element(operation, format, sources[0] >> shift & low_bits(bits), divisor,
                         best >> shift & low_bits(bits), seed)
           << shift;
  };
  return is_pair(operation.format) ? element(0) | element(bits) : element(0);
}

}  // namespace ptxgen::isa
