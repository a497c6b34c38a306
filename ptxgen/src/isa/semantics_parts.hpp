// The parts of evaluate(), and what they share.
#pragma once

#include <algorithm>

#include "isa/semantics.hpp"

namespace ptxgen::isa {

u64 evaluate_integer(const Operation& operation, const Sources& sources);
u64 evaluate_float(const Operation& operation, const Sources& sources);
u64 evaluate_video(const Operation& operation, const Sources& sources);
/// cvt and cvt.pack.
u64 evaluate_conversion(const Operation& operation, const Sources& sources);
/// set, setp, slct and testp.
u64 evaluate_comparison(const Operation& operation, const Sources& sources);

constexpr u64 low_bits(u64 count) { return count >= 64 ? ~u64{0} : (u64{1} << count) - 1; }

inline bool is_pair(Mod format) { return element_of(format) != format; }

/// `bit`, combined as the operation says with the predicate `other`.
inline bool combined(const Operation& operation, bool bit, u64 other) {
  const bool predicate = (other & 1) != 0;
  if (operation.combine == Mod::And) return bit && predicate;
  if (operation.combine == Mod::Or) return bit || predicate;
  return operation.combine == Mod::Xor ? bit != predicate : bit;
}

inline double read_float(u64 bits, Mod format, bool flush) {
  return decode_float(flush ? flush_subnormal(bits, format) : bits, format);
}

/// Applies `.sat` or `.relu`.
inline double clamped(const Operation& operation, double value) {
  if (operation.saturate) return value > 0 ? std::min(value, 1.0) : 0.0;
  return operation.relu && value <= 0 ? 0.0 : value;
}

}  // namespace ptxgen::isa
