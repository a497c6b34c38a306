#pragma once

#include <ptxgen/dsl/value.hpp>

namespace ptxgen {

/// Two f16, or from sm_80 two bf16, in one register. Each operation is one instruction on both,
/// and rounds to nearest. pack() and unpack() convert the word from and to f32.
struct Packed {
  Type element;
  Val<u32> word;
  Site site = Site::current();
};

/// The two fp8 in the lower half of a word, as f16.
Packed widen_fp8(Type element, Arg<u32> word);

Packed operator+(const Packed& a, const Packed& b);
Packed operator-(const Packed& a, const Packed& b);
Packed operator*(const Packed& a, const Packed& b);
/// a × b + c, rounded once.
Packed fma(const Packed& a, const Packed& b, const Packed& c);
// From sm_80. Given one NaN, these two return the other operand.
Packed min(const Packed& a, const Packed& b);
Packed max(const Packed& a, const Packed& b);

}  // namespace ptxgen
