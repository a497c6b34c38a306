// The ways in which the sm_90a kernel can divide a call, and what each costs.
#pragma once

#include <span>

#include "gemm/call.hpp"

namespace ptxgen::kernels {

/// The columns of A, and rows of B, in one stage: 128 bytes, the widest swizzle.
inline int wgmma_depth(const GemmSpec& spec) { return 128 / size_of(spec.type); }

/// Every tiling that the kernel can have.
std::span<const WgmmaTiling> all_wgmma_tilings();
/// The first of those, which are worth timing on any call. The rest have widths that fill some
/// calls' waves.
std::span<const WgmmaTiling> usual_wgmma_tilings();

/// Whether its accumulators leave no registers for loads of whole tiles: of C, a residual, a hook's
/// inputs or a split's parts.
bool is_crowded(const WgmmaTiling& tiling);
bool can_take(const WgmmaTiling& tiling, const GemmSpec& spec, const GemmSizes& sizes);
/// False where the estimate is known to flatter a schedule.
bool is_promising(const GemmSpec& spec, const GemmSchedule& schedule, const GemmSizes& sizes);

/// A call's tiles, as blocks or pairs of them take them, a wave at a time. With K split, each tile
/// of the last wave, if that is not full, is cut into parts.
struct Waves {
  Waves(const WgmmaTiling& tiling, const GemmSizes& sizes, int processors);

  s64 tiles;
  s64 takers;
  s64 in_last_wave = tiles % takers;
};

struct Estimate {
  s64 parts = 1;      ///< of each tile of the last wave
  double cycles = 0;  ///< roughly; reasoned from the hardware's rates, and not measured
};

/// For the best number of parts, if the schedule splits K.
Estimate estimate(const GemmSpec& spec, const GemmSchedule& schedule, const GemmSizes& sizes);

}  // namespace ptxgen::kernels
