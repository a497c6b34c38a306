// ldmatrix and mma. The layouts here come from the PTX manual, and share nothing with the
// generator's, so that a mistake on one side cannot hide one on the other.
//
// Across a warp, one register is an 8×8 tile of 16-bit elements, row after row, or 8×4 of tf32.
#include "cpu/steps/addressing.hpp"
#include "cpu/steps/steps.hpp"

namespace ptxgen::cpu {
namespace {

constexpr unsigned kTileRows = 8;
constexpr unsigned kRowBytes = 16;

void copy_tile(u32* to, const std::byte* const* rows) {
  for (std::size_t row = 0; row < kTileRows; ++row) std::memcpy(to + 4 * row, rows[row], kRowBytes);
}

void transpose_tile(u32* to, const std::byte* const* rows) {
  auto* elements = reinterpret_cast<std::byte*>(to);
  for (std::size_t row = 0; row < kTileRows; ++row) {
    for (std::size_t col = 0; col < kTileRows; ++col)
      std::memcpy(elements + 2 * (col * kTileRows + row), rows[row] + 2 * col, 2);
  }
}

template <bool Transposes>
void load_matrices(const Step& step, Group& group, LaneMask lanes) {
  const auto tiles = static_cast<unsigned>(step.out.size());
  LaneMask addressing;
  for (unsigned warp = 0; warp < kWarps; ++warp)
    addressing |= LaneMask::of_warp(warp, LaneMask::first(tiles * kTileRows).warp(0));
  PerLane<std::byte*> rows;
  locate(step, step.addresses[0], group, lanes & addressing, kRowBytes, Access::Read, rows);

  const auto transpose =
      group.simd().transpose_tile != nullptr ? group.simd().transpose_tile : transpose_tile;
  for (unsigned warp = 0; warp < kWarps; ++warp) {
    if (lanes.warp(warp) == 0) continue;
    for (unsigned tile = 0; tile < tiles; ++tile) {
      u32* to = group.words(step.out[tile]) + std::size_t{warp} * kWarpLanes;
      (Transposes ? transpose : copy_tile)(to, &rows[warp * kWarpLanes + tile * kTileRows]);
    }
  }
}

/// The product one element at a time. The manual leaves the order of the sum open; this one takes
/// the even k of each half and then the odd, as the vector kernels do.
void multiply_plainly(const MmaRegisters& registers, Type element, std::size_t halves) {
  const std::size_t per_word = element == Type::TF32 ? 1 : 2;
  const auto at = [&](const u32* tile, std::size_t row, std::size_t col) {
    const u32 word = tile[4 * row + col / per_word];
    return static_cast<f32>(
        isa::decode_float(per_word == 1 ? word : word >> 16 * (col % 2) & 0xffff, element));
  };
  std::array<std::array<u32, kWarpLanes>, 4> sums{};
  for (std::size_t i = 0; i < 4; ++i) {
    for (std::size_t lane = 0; lane < kWarpLanes; ++lane) {
      const std::size_t n = 2 * (lane % 4) + i % 2;
      auto sum = std::bit_cast<f32>(registers.c[i][lane]);
      for (std::size_t half = 0; half < halves; ++half) {
        for (std::size_t term = 0; term < 4 * per_word; ++term) {
          const std::size_t k = term % 4 * per_word + term / 4;
          sum += at(registers.a[2 * half + i / 2], lane / 4, k) * at(registers.b[half], n, k);
        }
      }
      sums[i][lane] = std::bit_cast<u32>(sum);
    }
  }
  for (std::size_t i = 0; i < 4; ++i) std::memcpy(registers.d[i], sums[i].data(), sizeof sums[i]);
}

void multiply(const Step& step, Group& group, LaneMask lanes) {
  // The sources are A (two registers for each half of k), B (one for each) and C (four).
  const std::size_t halves = (step.in.size() - 4) / 3;
  const Type element = step.operation.source;
  const MmaKernel kernel =
      group.simd().find_mma != nullptr ? group.simd().find_mma(element, halves) : nullptr;
  for (unsigned warp = 0; warp < kWarps; ++warp) {
    if (lanes.warp(warp) == 0) continue;
    const auto of_warp = [&](Slot slot) {
      return group.words(slot) + std::size_t{warp} * kWarpLanes;
    };
    MmaRegisters registers{};
    for (std::size_t i = 0; i < 4; ++i) registers.d[i] = of_warp(step.out[i]);
    for (std::size_t i = 0; i < 2 * halves; ++i) registers.a[i] = of_warp(step.in[i]);
    for (std::size_t i = 0; i < halves; ++i) registers.b[i] = of_warp(step.in[2 * halves + i]);
    for (std::size_t i = 0; i < 4; ++i) registers.c[i] = of_warp(step.in[3 * halves + i]);
    kernel != nullptr ? kernel(registers) : multiply_plainly(registers, element, halves);
  }
}

}  // namespace

void implement_matrix(Step& step) {
  step.flow = Step::Flow::WholeWarp;
  if (step.operation.op == isa::Op::Mma) {
    step.action = multiply;
  } else {
    step.action = step.instruction->modifiers.has(isa::Mod::Trans) ? load_matrices<true>
                                                                   : load_matrices<false>;
  }
}

}  // namespace ptxgen::cpu
