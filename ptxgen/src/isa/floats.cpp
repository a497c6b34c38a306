#include "isa/floats.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace ptxgen::isa {
namespace {

struct Fields {
  int exponent_bits;
  int fraction_bits;
  int unused_bits = 0;  ///< below the fraction
  bool has_infinity = true;
  bool has_nan = true;  ///< without one, the largest number stands for it

  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  /// The weight of a subnormal's last place, as a power of two.
  int least_exponent() const { return 1 - bias() - fraction_bits; }
  u64 sign() const { return u64{1} << (exponent_bits + fraction_bits); }
  u64 exponent_mask() const { return ((u64{1} << exponent_bits) - 1) << fraction_bits; }
  u64 canonical_nan() const { return sign() - 1; }
  /// The first code that is not a finite number.
  u64 beyond_finite() const {
    return has_infinity ? exponent_mask() : has_nan ? canonical_nan() : sign();
  }
};

Fields fields_of(FloatFormat format) {
  switch (format.name) {
    case Mod::E2m1: return {2, 1, 0, false, false};
    case Mod::E2m3: return {2, 3, 0, false, false};
    case Mod::E3m2: return {3, 2, 0, false, false};
    case Mod::Ue4m3:
    case Mod::E4m3: return {4, 3, 0, false};
    case Mod::E5m2: return {5, 2};
    case Mod::F16: return {5, 10};
    case Mod::BF16: return {8, 7};
    case Mod::TF32: return {8, 10, 13};
    case Mod::F32: return {8, 23};
    default: return {11, 52};
  }
}

/// A finite value as ±magnitude × 2^exponent.
struct Finite {
  u64 magnitude;
  int exponent;
};

Finite split(u64 unsigned_bits, const Fields& fields) {
  const u64 hidden = u64{1} << fields.fraction_bits;
  const auto biased = static_cast<int>(unsigned_bits >> fields.fraction_bits);
  if (biased == 0) return {unsigned_bits, fields.least_exponent()};
  return {hidden | (unsigned_bits & (hidden - 1)), fields.least_exponent() + biased - 1};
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

// A ue8m0 is only an exponent, with no sign and no zero.
constexpr int kScaleBias = 127;
constexpr u64 kScaleNaN = 0xff;

u64 encode_scale(double value, Rounding rounding) {
  if (!std::isfinite(value)) return kScaleNaN;
  const double size = std::max(std::fabs(value), std::ldexp(1.0, -kScaleBias));
  const int below = std::ilogb(size);
  const bool goes_up = rounding == Rounding::Up && size > std::ldexp(1.0, below);
  return std::min(static_cast<u64>(below + kScaleBias) + u64{goes_up}, kScaleNaN);
}

}  // namespace

double decode_float(u64 bits, FloatFormat format) {
  if (format.name == Mod::F64) return std::bit_cast<double>(bits);
  // The host may be set to flush subnormals.
  if (const auto single = std::bit_cast<float>(static_cast<u32>(bits));
      format.name == Mod::F32 && std::isnormal(single))
    return single;
  if (format.name == Mod::Ue8m0) {
    return (bits & 0xff) == kScaleNaN ? std::numeric_limits<double>::quiet_NaN()
                                      : std::ldexp(1.0, static_cast<u8>(bits) - kScaleBias);
  }
  if (format.name == Mod::Ue4m3) bits &= 0x7f;
  const Fields fields = fields_of(format);
  bits >>= fields.unused_bits;
  const u64 unsigned_bits = bits & (fields.sign() - 1);
  double size = fields.has_infinity && unsigned_bits == fields.beyond_finite()
                    ? std::numeric_limits<double>::infinity()
                    : std::numeric_limits<double>::quiet_NaN();
  if (unsigned_bits < fields.beyond_finite()) {
    const Finite finite = split(unsigned_bits, fields);
    const auto power_of_two = std::bit_cast<double>(static_cast<u64>(finite.exponent + 1023) << 52);
    size = static_cast<double>(static_cast<s64>(finite.magnitude)) * power_of_two;
  }
  return (bits & fields.sign()) != 0 ? -size : size;
}

u64 encode_float(bool negative, u64 magnitude, int exponent, FloatFormat format,
                 Rounding rounding) {
  const Fields fields = fields_of(format);
  u64 bits = 0;
  if (magnitude != 0) {
    const int leading = 63 - std::countl_zero(magnitude) + exponent;
    const int last_place = std::max(leading - fields.fraction_bits, fields.least_exponent());
    const int shift = last_place - exponent;
    const u64 digits =
        shift > 0 ? shift_right(magnitude, shift, negative, rounding) : magnitude << -shift;
    // The hidden bit, and a carry out of the fraction, each add one to the exponent field.
    bits =
        (static_cast<u64>(last_place - fields.least_exponent()) << fields.fraction_bits) + digits;
  }
  if (bits >= fields.beyond_finite()) {
    const bool overflows =
        fields.has_nan && (rounding <= Rounding::NearestAway || rounds_away(rounding, negative));
    bits = fields.beyond_finite() - (overflows ? 0 : 1);
  }
  return (bits | (negative ? fields.sign() : 0)) << fields.unused_bits;
}

u64 encode_float(double value, FloatFormat format, Rounding rounding) {
  if (format.name == Mod::Ue8m0) return encode_scale(value, rounding);
  const Fields fields = fields_of(format);
  if (std::isnan(value)) return fields.canonical_nan() << fields.unused_bits;
  const bool negative = std::signbit(value);
  if (std::isinf(value) && fields.has_nan)
    return (fields.beyond_finite() | (negative ? fields.sign() : 0)) << fields.unused_bits;
  const Finite finite = split(std::bit_cast<u64>(std::fabs(value)), fields_of(Type::F64));
  return encode_float(negative, finite.magnitude, finite.exponent, format, rounding);
}

u64 flush_subnormal(u64 bits, FloatFormat format) {
  const Fields fields = fields_of(format);
  const bool is_small = (bits & (fields.exponent_mask() << fields.unused_bits)) == 0;
  return is_small ? bits & (fields.sign() << fields.unused_bits) : bits;
}

double largest_finite(FloatFormat format) {
  if (format.name == Mod::Ue8m0) return std::ldexp(1.0, kScaleBias);
  const Fields fields = fields_of(format);
  return decode_float((fields.beyond_finite() - 1) << fields.unused_bits, format);
}

Mod element_of(Mod format) {
  switch (format) {
    case Mod::E4m3x2: return Mod::E4m3;
    case Mod::E5m2x2: return Mod::E5m2;
    case Mod::E2m1x2: return Mod::E2m1;
    case Mod::E2m3x2: return Mod::E2m3;
    case Mod::E3m2x2: return Mod::E3m2;
    case Mod::Ue8m0x2: return Mod::Ue8m0;
    case Mod::F32x2: return Mod::F32;
    case Mod::F16x2: return Mod::F16;
    case Mod::BF16x2: return Mod::BF16;
    case Mod::U16x2: return Mod::U16;
    case Mod::S16x2: return Mod::S16;
    default: return format;
  }
}

double decode_element(u64 bits, Mod format) {
  switch (format) {
    case Mod::B1: return static_cast<double>(bits & 1);
    case Mod::U4: return static_cast<double>(bits & 15);
    case Mod::S4: return static_cast<double>(bits & 7) - static_cast<double>(bits & 8);
    case Mod::U8: return static_cast<u8>(bits);
    case Mod::S8: return static_cast<s8>(bits);
    case Mod::S32: return static_cast<s32>(bits);
    default: return decode_float(bits, format);
  }
}

}  // namespace ptxgen::isa
