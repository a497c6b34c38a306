// The ways in which the sm_90a kernel can divide a call, and what each costs.
#pragma once

#include <ptxgen/kernels/gemm.hpp>
#include <span>

namespace ptxgen::kernels {

/// The columns of A, and rows of B, in one stage: 128 bytes, the widest swizzle.
constexpr int kWgmmaDepth = 64;

/// Every tiling that the kernel can have.
std::span<const WgmmaTiling> all_wgmma_tilings();
/// The first of those, which are worth timing on any call. The rest have widths that fill some
/// calls' waves.
std::span<const WgmmaTiling> usual_wgmma_tilings();

/// A call's tiles, as blocks or pairs of them take them, a wave at a time. With K split, each tile
/// of the last wave, if that is not full, is cut into parts.
struct Waves {
  Waves(const WgmmaTiling& tiling, const GemmCall& call, int processors);

  s64 tiles;
  s64 takers;
  s64 in_last_wave = tiles % takers;
};

struct Schedule {
  s64 parts = 1;      ///< of each tile of the last wave
  double cycles = 0;  ///< roughly; reasoned from the hardware's rates, and not measured
};

/// The best with a tiling, with or without K split.
Schedule schedule_for(const WgmmaTiling& tiling, bool splits, const GemmSpec& spec,
                      const GemmCall& call, int processors);

}  // namespace ptxgen::kernels
