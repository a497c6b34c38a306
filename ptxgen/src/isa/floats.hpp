// PTX's floating-point formats, as bits. Nothing here depends on the host's rounding mode.
#pragma once

#include <ptxgen/type.hpp>

namespace ptxgen::isa {

enum class Rounding : std::uint8_t { NearestEven, NearestAway, Zero, Down, Up };

/// The value of an f16, bf16, tf32, f32 or f64. Exact.
double decode_float(u64 bits, Type type);

/// Rounds to a format. Any NaN becomes the format's canonical one.
u64 encode_float(double value, Type type, Rounding rounding = Rounding::NearestEven);

/// Rounds ±magnitude × 2^exponent to a format.
u64 encode_float(bool negative, u64 magnitude, int exponent, Type type, Rounding rounding);

/// Replaces a subnormal with the zero of the same sign.
u64 flush_subnormal(u64 bits, Type type);

}  // namespace ptxgen::isa
