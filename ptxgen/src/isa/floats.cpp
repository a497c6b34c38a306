#include "isa/floats.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace ptxgen::isa {
namespace {

struct Format {
  int exponent_bits;
  int fraction_bits;
  int unused_bits = 0;  ///< below the fraction

  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  /// The weight of a subnormal's last place, as a power of two.
  int least_exponent() const { return 1 - bias() - fraction_bits; }
  u64 sign() const { return u64{1} << (exponent_bits + fraction_bits); }
  u64 infinity() const { return ((u64{1} << exponent_bits) - 1) << fraction_bits; }
};

Format format_of(Type type) {
  switch (type) {
    case Type::F16: return {5, 10};
    case Type::BF16: return {8, 7};
    case Type::TF32: return {8, 10, 13};
    case Type::F32: return {8, 23};
    default: return {11, 52};
  }
}

/// A finite value as ±magnitude × 2^exponent.
struct Finite {
  u64 magnitude;
  int exponent;
};

Finite split(u64 unsigned_bits, const Format& format) {
  const u64 hidden = u64{1} << format.fraction_bits;
  const auto biased = static_cast<int>(unsigned_bits >> format.fraction_bits);
  if (biased == 0) return {unsigned_bits, format.least_exponent()};
  return {hidden | (unsigned_bits & (hidden - 1)), format.least_exponent() + biased - 1};
}

bool rounds_away(Rounding rounding, bool negative) {
  return rounding == (negative ? Rounding::Down : Rounding::Up);
}

/// magnitude / 2^shift, rounded to an integer.
u64 shift_right(u64 magnitude, int shift, bool negative, Rounding rounding) {
  if (shift > 64) return rounds_away(rounding, negative) ? 1 : 0;
  const u64 kept = shift == 64 ? 0 : magnitude >> shift;
  const u64 lost = magnitude << (64 - shift);
  constexpr u64 kHalf = u64{1} << 63;
  switch (rounding) {
    case Rounding::NearestEven: return kept + u64{lost > kHalf - (kept & 1)};
    case Rounding::NearestAway: return kept + u64{lost >= kHalf};
    default: return kept + u64{lost != 0 && rounds_away(rounding, negative)};
  }
}

}  // namespace

double decode_float(u64 bits, Type type) {
  if (type == Type::F64) return std::bit_cast<double>(bits);
  const Format format = format_of(type);
  bits >>= format.unused_bits;
  const u64 unsigned_bits = bits & (format.sign() - 1);
  double size = std::numeric_limits<double>::infinity();
  if (unsigned_bits > format.infinity()) size = std::numeric_limits<double>::quiet_NaN();
  if (unsigned_bits < format.infinity()) {
    const Finite finite = split(unsigned_bits, format);
    const auto power_of_two = std::bit_cast<double>(static_cast<u64>(finite.exponent + 1023) << 52);
    size = static_cast<double>(static_cast<s64>(finite.magnitude)) * power_of_two;
  }
  return (bits & format.sign()) != 0 ? -size : size;
}

u64 encode_float(bool negative, u64 magnitude, int exponent, Type type, Rounding rounding) {
  const Format format = format_of(type);
  u64 bits = 0;
  if (magnitude != 0) {
    const int leading = 63 - std::countl_zero(magnitude) + exponent;
    const int last_place = std::max(leading - format.fraction_bits, format.least_exponent());
    const int shift = last_place - exponent;
    const u64 digits =
        shift > 0 ? shift_right(magnitude, shift, negative, rounding) : magnitude << -shift;
    // The hidden bit, and a carry out of the fraction, each add one to the exponent field.
    bits =
        (static_cast<u64>(last_place - format.least_exponent()) << format.fraction_bits) + digits;
  }
  if (bits >= format.infinity()) {
    const bool overflows = rounding <= Rounding::NearestAway || rounds_away(rounding, negative);
    bits = format.infinity() - (overflows ? 0 : 1);
  }
  return (bits | (negative ? format.sign() : 0)) << format.unused_bits;
}

u64 encode_float(double value, Type type, Rounding rounding) {
  const Format format = format_of(type);
  if (std::isnan(value)) return (format.sign() - 1) << format.unused_bits;
  const bool negative = std::signbit(value);
  if (std::isinf(value))
    return (format.infinity() | (negative ? format.sign() : 0)) << format.unused_bits;
  const Finite finite = split(std::bit_cast<u64>(std::fabs(value)), format_of(Type::F64));
  return encode_float(negative, finite.magnitude, finite.exponent, type, rounding);
}

u64 flush_subnormal(u64 bits, Type type) {
  const Format format = format_of(type);
  const bool is_small = (bits & (format.infinity() << format.unused_bits)) == 0;
  return is_small ? bits & (format.sign() << format.unused_bits) : bits;
}

}  // namespace ptxgen::isa
