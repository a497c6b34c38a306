#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>

#include "isa/semantics.hpp"

namespace ptxgen::isa {
namespace {

bool is_pair(Type type) { return type == Type::F16x2 || type == Type::BF16x2; }
Type element_of(Type type) {
  return type == Type::F16x2 ? Type::F16 : type == Type::BF16x2 ? Type::BF16 : type;
}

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

double compute(const Operation& operation, Type type, double a, double b, double c) {
  switch (operation.op) {
    case Op::Min:
    case Op::Max: return extreme(operation, a, b);
    case Op::Abs: return std::fabs(a);
    case Op::Neg: return -a;
    case Op::Copysign: return std::copysign(b, a);
    case Op::Rsqrt: return 1 / std::sqrt(a);
    case Op::Sin: return std::sin(a);
    case Op::Cos: return std::cos(a);
    case Op::Lg2: return std::log2(a);
    case Op::Ex2: return std::exp2(a);
    case Op::Tanh: return std::tanh(a);
    default: break;
  }
  if (type == Type::F32) return round_in<float>(operation, a, b, c);
  if (type != Type::F64 && operation.op == Op::Fma) return narrow_fma(a, b, c);
  // A double has over twice the digits of a 16-bit float, so rounding twice does no harm.
  return round_in<double>(operation, a, b, c);
}

double read(const Operation& operation, u64 bits, Type type) {
  bits = extend(bits, type);
  return decode_float(operation.flush ? flush_subnormal(bits, type) : bits, type);
}

double clamped(const Operation& operation, double value) {
  if (operation.saturate) return value > 0 ? std::min(value, 1.0) : 0.0;
  return operation.relu && value <= 0 ? 0.0 : value;
}

double integral(double value, Rounding rounding) {
  switch (rounding) {
    case Rounding::Zero: return std::trunc(value);
    case Rounding::Down: return std::floor(value);
    case Rounding::Up: return std::ceil(value);
    default: return std::nearbyint(value);
  }
}

u64 largest_of(Type integer) {
  return ~u64{0} >> (64 - 8 * size_of(integer) + (is_signed(integer) ? 1 : 0));
}
u64 least_of(Type integer) { return is_signed(integer) ? ~largest_of(integer) : 0; }

u64 float_to_integer(double value, Type from, Type to) {
  if (std::isnan(value)) {
    return from == Type::F64 || size_of(to) == 8 ? extend(u64{1} << (8 * size_of(to) - 1), to) : 0;
  }
  if (value >= static_cast<double>(largest_of(to))) return largest_of(to);
  if (value <= static_cast<double>(static_cast<s64>(least_of(to)))) return least_of(to);
  return value < 0 ? static_cast<u64>(static_cast<s64>(value)) : static_cast<u64>(value);
}

u64 convert_integer(const Operation& operation, u64 bits) {
  const Type to = operation.type;
  const u64 value = extend(bits, operation.source);
  const bool negative = is_signed(operation.source) && static_cast<s64>(value) < 0;
  if (is_float(to)) {
    if (operation.saturate) return encode_float(negative || value == 0 ? 0.0 : 1.0, to);
    return encode_float(negative, negative ? 0 - value : value, 0, to, operation.rounding);
  }
  if (!operation.saturate) return extend(value, to);
  if (!negative) return std::min(value, largest_of(to));
  return is_signed(to) ? std::max(value, least_of(to)) : 0;
}

u64 convert_float(const Operation& operation, u64 bits, Type to) {
  // In a conversion, .ftz touches only the f32 side.
  const Type from = operation.source;
  double value =
      from == Type::F32 ? read(operation, bits, from) : decode_float(extend(bits, from), from);
  if (operation.to_integral) value = integral(value, operation.rounding);
  if (is_integer(to)) return float_to_integer(value, from, to);
  const u64 result = encode_float(clamped(operation, value), to, operation.rounding);
  return operation.flush && to == Type::F32 ? flush_subnormal(result, to) : result;
}

}  // namespace

u64 evaluate_float(const Operation& operation, const Sources& sources) {
  const Type type = element_of(operation.type);
  const auto element = [&](int shift) {
    const auto source = [&](std::size_t i) { return read(operation, sources[i] >> shift, type); };
    const double value = compute(operation, type, source(0), source(1), source(2));
    const u64 bits = encode_float(clamped(operation, value), type);
    return operation.flush ? flush_subnormal(bits, type) : bits;
  };
  return is_pair(operation.type) ? element(0) | element(16) << 16 : element(0);
}

u64 evaluate_conversion(const Operation& operation, const Sources& sources) {
  if (is_integer(operation.source)) return convert_integer(operation, sources[0]);
  const Type to = element_of(operation.type);
  const u64 first = convert_float(operation, sources[0], to);
  return is_pair(operation.type) ? first << 16 | convert_float(operation, sources[1], to) : first;
}

}  // namespace ptxgen::isa
