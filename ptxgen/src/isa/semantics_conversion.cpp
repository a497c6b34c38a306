#include <cmath>

#include "isa/semantics_parts.hpp"

namespace ptxgen::isa {
namespace {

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

/// Converts the low element of `bits`.
u64 convert_float(const Operation& operation, u64 bits) {
  const Mod from = element_of(operation.source_format);
  const Mod to = element_of(operation.format);
  // In a conversion, .ftz touches only the f32 side.
  double value = read_float(bits, from, operation.flush && from == Mod::F32);
  if (operation.to_integral) value = integral(value, operation.rounding);
  if (is_integer(operation.type)) return float_to_integer(value, operation.source, operation.type);
  if (operation.stays_finite && std::fabs(value) > largest_finite(to))
    value = std::copysign(largest_finite(to), value);
  const u64 result = encode_float(clamped(operation, value), to, operation.rounding);
  return operation.flush && to == Mod::F32 ? flush_subnormal(result, to) : result;
}

/// Shifts two saturated fields in from the right of the third source.
u64 pack(const Operation& operation, const Sources& sources) {
  const Mod format = operation.format;
  const auto width = static_cast<u64>(bits_in(format));
  const bool has_sign = is_signed(operation.type) || format == Mod::S2 || format == Mod::S4;
  const auto largest = static_cast<s64>(low_bits(has_sign ? width - 1 : width));
  const auto field = [&](u64 bits) {
    const s64 value = std::clamp<s64>(static_cast<s32>(bits), has_sign ? ~largest : 0, largest);
    return static_cast<u64>(value) & low_bits(width);
  };
  return static_cast<u32>((sources[2] << width | field(sources[0])) << width | field(sources[1]));
}

}  // namespace

u64 evaluate_conversion(const Operation& operation, const Sources& sources) {
  if (operation.op == Op::CvtPack) return pack(operation, sources);
  if (is_integer(operation.source)) return convert_integer(operation, sources[0]);
  if (!is_pair(operation.format)) return convert_float(operation, sources[0]);
  const bool from_pair = is_pair(operation.source_format);
  const u64 high = from_pair ? sources[0] >> bits_in(operation.source_format) / 2 : sources[0];
  const u64 low = sources[from_pair ? 0 : 1];
  return convert_float(operation, high) << bits_in(operation.format) / 2 |
         convert_float(operation, low);
}

}  // namespace ptxgen::isa
