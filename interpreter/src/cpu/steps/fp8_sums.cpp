#include "cpu/steps/fp8_sums.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace ptxgen::cpu {
namespace {

using isa::Mod;

constexpr u32 kExponent = 0x7f80'0000;
constexpr u32 kDropped = (1U << (23 - 13)) - 1;
constexpr f32 kUnits = 0x1p13F;

f32 least_normal(Mod format) {
  return format == Mod::E4m3 ? 0x1p-6F : format == Mod::F32 ? 0x1p-126F : 0x1p-14F;
}

/// The power of two that a number's exponent stands for, or 0 for 0.
f32 power_of(f32 value, f32 least) {
  const u32 bits = std::bit_cast<u32>(value);
  const s32 power = std::max(static_cast<s32>(bits & kExponent), std::bit_cast<s32>(least));
  return std::bit_cast<f32>(bits << 1 != 0 ? power : 0);
}

}  // namespace

Fp8Sums::Fp8Sums(const isa::MatrixFormats& formats)
    : least_a_(least_normal(formats.a)),
      least_b_(least_normal(formats.b)),
      least_c_(least_normal(formats.d)),
      is_f16_(formats.d == Mod::F16) {}

void Fp8Sums::add(Row& sums, const f32* a, const f32* b, std::size_t depth) const {
  // The loops have no branches, so that they vectorise.
  Row plain = sums;
  std::array<s32, kWidth> largest;
  for (std::size_t i = 0; i < kWidth; ++i)
    largest[i] = std::bit_cast<s32>(power_of(sums[i], least_c_));
  for (std::size_t k = 0; k < depth * kWidth; k += kWidth) {
    for (std::size_t i = 0; i < kWidth; ++i) {
      const f32 power = power_of(a[k + i], least_a_) * power_of(b[k + i], least_b_);
      largest[i] = std::max(largest[i], std::bit_cast<s32>(power));
      plain[i] += a[k + i] * b[k + i];
    }
  }

  // Where a term is not finite, `plain` has the answer, and a scale of 0 makes a NaN of the term.
  const auto whole = [](f32 x) {
    const u32 bits = std::bit_cast<u32>(x);
    return static_cast<s32>(std::bit_cast<f32>((bits & kExponent) == kExponent ? 0 : bits));
  };
  Row scale;
  std::array<s32, kWidth> units;
  for (std::size_t i = 0; i < kWidth; ++i) {
    const f32 power = std::max(std::bit_cast<f32>(largest[i]), 0x1p-126F);
    scale[i] = std::isfinite(plain[i]) ? 1 / power : 0;
    units[i] = whole(sums[i] * scale[i] * kUnits);
  }
  for (std::size_t k = 0; k < depth * kWidth; k += kWidth) {
    for (std::size_t i = 0; i < kWidth; ++i)
      units[i] += whole(a[k + i] * b[k + i] * scale[i] * kUnits);
  }

  for (std::size_t i = 0; i < kWidth; ++i) {
    const f32 sum = scale[i] != 0 ? static_cast<f32>(units[i]) / kUnits / scale[i] : plain[i];
    sums[i] = is_f16_ ? static_cast<f32>(f16(sum))
                      : std::bit_cast<f32>(std::bit_cast<u32>(sum) & ~kDropped);
  }
}

}  // namespace ptxgen::cpu
