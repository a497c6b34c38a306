#include <bit>
#include <cfenv>
#include <cmath>
#include <tuple>

#include "isa/semantics_parts.hpp"

namespace ptxgen::isa {
namespace {

/// What a tensor copy fills with when it is asked for NaNs. The manual does not give its bits;
/// these are a NaN in every format.
constexpr u64 kOutOfBoundsNaN = 0x7ff7;

/// Sets the host's rounding mode for as long as it lives.
class RoundingScope {
 public:
  explicit RoundingScope(Rounding rounding) {
    if (rounding == Rounding::NearestEven) return;
    previous_ = std::fegetround();
    std::fesetround(rounding == Rounding::Zero   ? FE_TOWARDZERO
                    : rounding == Rounding::Down ? FE_DOWNWARD
                                                 : FE_UPWARD);
  }
  ~RoundingScope() {
    if (previous_) std::fesetround(*previous_);
  }
  RoundingScope(const RoundingScope&) = delete;
  RoundingScope& operator=(const RoundingScope&) = delete;

 private:
  std::optional<int> previous_;
};

/// a × b + c for operands of at most 24 bits, rounded to odd, so that rounding it again is exact.
double narrow_fma(double a, double b, double c) {
  const double product = a * b;
  const double sum = product + c;
  if (!std::isfinite(sum)) return sum;
  const double taken = sum - product;
  const double error = (product - (sum - taken)) + (c - taken);
  if (error == 0 || (std::bit_cast<u64>(sum) & 1) != 0) return sum;
  return std::nextafter(sum, error > 0 ? HUGE_VAL : -HUGE_VAL);
}

/// The exactly rounded operations, in the host's type T.
template <class T>
double round_in(const Operation& operation, double first, double second, double third) {
  // Volatile keeps the compiler from moving the arithmetic out of the scope.
  const RoundingScope scope(operation.rounding);
  const volatile T a = static_cast<T>(first);
  const volatile T b = static_cast<T>(second);
  const volatile T c = static_cast<T>(third);
  volatile T result = 0;
  switch (operation.op) {
    case Op::Add: result = a + b; break;
    case Op::Sub: result = a - b; break;
    case Op::Mul: result = a * b; break;
    case Op::Div: result = a / b; break;
    case Op::Rcp: result = 1 / a; break;
    case Op::Sqrt: result = std::sqrt(a); break;
    default: result = std::fma(a, b, c);
  }
  return result;
}

double extreme(const Operation& operation, double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) == operation.keeps_nan ? a : b;
  const bool a_is_less = a < b || (a == b && std::signbit(a));
  return a_is_less == (operation.op == Op::Min) ? a : b;
}

double extreme_magnitude(const Operation& operation, double a, double b) {
  const double size = extreme(operation, std::fabs(a), std::fabs(b));
  return std::signbit(a) != std::signbit(b) ? -size : size;
}

double compute(const Operation& operation, Mod format, double a, double b, double c) {
  switch (operation.op) {
    case Op::Min:
    case Op::Max:
      if (operation.takes_magnitudes)
        std::tie(a, b, c) = std::tuple(std::fabs(a), std::fabs(b), std::fabs(c));
      if (operation.has_third) return extreme(operation, extreme(operation, a, b), c);
      return (operation.of_magnitudes ? extreme_magnitude : extreme)(operation, a, b);
    case Op::Div:
      // It multiplies by the reciprocal, which it flushes.
      if (operation.variant == Mod::Approx && std::fabs(b) > 0x1p126)
        return a * std::copysign(0.0, b);
      break;
    case Op::Abs: return std::fabs(a);
    case Op::Neg: return -a;
    case Op::Rsqrt: return 1 / std::sqrt(a);
    case Op::Sin: return std::sin(a);
    case Op::Cos: return std::cos(a);
    case Op::Lg2: return std::log2(a);
    case Op::Ex2: return std::exp2(a);
    case Op::Tanh: return std::tanh(a);
    default: break;
  }
  if (format == Mod::F32) return round_in<float>(operation, a, b, c);
  if (format != Mod::F64 && operation.op == Op::Fma) return narrow_fma(a, b, c);
  // A double has over twice the digits of a 16-bit float, so rounding twice does no harm.
  return round_in<double>(operation, a, b, c);
}

/// Computes on the low element of each source.
u64 compute_element(const Operation& operation, Mod format, u64 a, u64 b, u64 c) {
  const auto is_out_of_bounds = [](u64 bits) { return (bits & 0x7fff) == kOutOfBoundsNaN; };
  if (operation.drops_out_of_bounds && (is_out_of_bounds(a) || is_out_of_bounds(b))) return 0;
  const auto read = [&](u64 bits) { return read_float(bits, format, operation.flush); };
  const double value = compute(operation, format, read(a), read(b), read(c));
  const u64 bits = encode_float(clamped(operation, value), format);
  return operation.flush ? flush_subnormal(bits, format) : bits;
}

bool is_nan(u64 double_bits) { return std::isnan(std::bit_cast<double>(double_bits)); }

u64 compute_double(const Operation& operation, u64 a, u64 b, u64 c) {
  // rcp.approx.ftz and rsqrt.approx.ftz read and write only the upper word.
  constexpr u64 kUpperWord = ~low_bits(32);
  if (operation.flush)
    return compute_element(operation, Mod::F64, is_nan(a) ? a : a & kUpperWord, 0, 0) & kUpperWord;

  constexpr u64 kQuiet = u64{1} << 51;
  const u64 result = compute_element(operation, Mod::F64, a, b, c);
  if (!is_nan(result)) return result;
  if (operation.op == Op::Abs) return a;
  for (const u64 source : {a, b, c}) {
    if (is_nan(source)) return source | kQuiet;
  }
  return result;
}

}  // namespace

u64 evaluate_float(const Operation& operation, const Sources& sources) {
  if (operation.op == Op::Copysign) {
    const u64 magnitude = low_bits(8 * static_cast<u64>(size_of(operation.type)) - 1);
    return (sources[0] & (magnitude + 1)) | (sources[1] & magnitude);
  }
  if (operation.type == Type::F64)
    return compute_double(operation, sources[0], sources[1], sources[2]);
  const Mod format = element_of(operation.format);
  const auto element = [&](int shift) {
    return compute_element(operation, format, sources[0] >> shift, sources[1] >> shift,
                           sources[2] >> shift);
  };
  if (format == operation.format) return element(0);
  return element(0) | element(bits_in(format)) << bits_in(format);
}

}  // namespace ptxgen::isa
