#include "cpu/steps/panels.hpp"

#include <cstring>

namespace ptxgen::cpu {
namespace {

using isa::Mod;

template <Mod Format, std::size_t Count = 256>
f32 look_up(u32 bits) {
  static const std::vector<f32> values = [] {
    std::vector<f32> all(Count);
    for (u32 i = 0; i < Count; ++i) all[i] = static_cast<f32>(isa::decode_element(i, Format));
    return all;
  }();
  return values[bits % Count];
}

}  // namespace

f32 value_of(u32 bits, Mod format) {
  using enum Mod;
  switch (format) {
    case TF32: return std::bit_cast<f32>(bits & 0xffff'e000);
    case BF16: return std::bit_cast<f32>(bits << 16);
    case F16: return look_up<F16, 65536>(bits);
    case E4m3: return look_up<E4m3>(bits);
    case E5m2: return look_up<E5m2>(bits);
    case E2m1: return look_up<E2m1, 16>(bits);
    case S8: return static_cast<s8>(bits);
    case U8: return static_cast<u8>(bits);
    default: return static_cast<f32>(isa::decode_element(bits, format));
  }
}

void multiply_panel(const Simd& simd, const Panel& panel) {
  if (simd.multiply_panel != nullptr) return simd.multiply_panel(panel);
  for (const Panel::Column& column : panel.columns) {
    std::array<f32, kWarpLanes> sums;
    std::memcpy(sums.data(), panel.registers + column.from, sizeof sums);
    for (std::size_t k = 0; k < panel.depth; ++k) {
      const f32* b = panel.b + column.b + k * panel.b_step;
      for (std::size_t lane = 0; lane < kWarpLanes; ++lane)
        sums[lane] += panel.a[k * kWarpLanes + lane] * b[lane % 4];
    }
    std::memcpy(panel.registers + column.to, sums.data(), sizeof sums);
  }
}

}  // namespace ptxgen::cpu
