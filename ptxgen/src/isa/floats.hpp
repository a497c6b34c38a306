// PTX's number formats, as bits. Nothing here depends on the host's rounding mode.
#pragma once

#include <ptxgen/type.hpp>

#include "isa/vocabulary.hpp"

namespace ptxgen::isa {

enum class Rounding : std::uint8_t { NearestEven, NearestAway, Zero, Down, Up };

/// Any format of one float, from e2m1 and ue8m0 to f64, by either kind of name.
struct FloatFormat {
  Mod name;

  constexpr FloatFormat(Mod format) : name(format) {}
  constexpr FloatFormat(Type type) : name(modifier_for(type)) {}
};

/// The value of the low bits. Exact.
double decode_float(u64 bits, FloatFormat format);

/// Rounds to a format. Any NaN becomes the format's canonical one. In e4m3, which has no infinity,
/// a NaN stands for that too. fp4 and fp6 have neither, and give their largest number.
u64 encode_float(double value, FloatFormat format, Rounding rounding = Rounding::NearestEven);

/// Rounds ±magnitude × 2^exponent to a format.
u64 encode_float(bool negative, u64 magnitude, int exponent, FloatFormat format, Rounding rounding);

/// Replaces a subnormal with the zero of the same sign.
u64 flush_subnormal(u64 bits, FloatFormat format);

double largest_finite(FloatFormat format);

/// The format of each half of a pair such as .f16x2 or .s16x2; any other format itself.
Mod element_of(Mod format);

/// The value of the low bits in any format of a matrix's elements, from .b1 to .f64. Exact.
double decode_element(u64 bits, Mod format);

}  // namespace ptxgen::isa
