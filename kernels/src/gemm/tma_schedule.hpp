// The ways in which the TMA kernel can divide a call, and what each costs.
#pragma once

#include <span>

#include "gemm/call.hpp"

namespace ptxgen::kernels {

/// The columns of A, and rows of B, in one stage: 128 bytes, the widest swizzle. sm_120 has room
/// for too few of those, so it takes half where no block of scales needs them.
inline int tma_depth(const GemmSpec& spec, const TmaTiling& tiling) {
  return tiling.team == MmaAtom::Team::Warp && !is_fp8(spec.type) ? 32 : 128 / size_of(spec.type);
}

/// Whether each step's sums are taken from the tensor cores and added up in f32: for their scales,
/// or because only those of tensor memory keep enough bits of an fp8 product.
inline bool promotes_steps(const GemmSpec& spec, const TmaTiling& tiling) {
  return spec.scaling == GemmScaling::Blocks ||
         (is_fp8(spec.type) && tiling.team != MmaAtom::Team::Thread);
}

/// Every tiling that the kernel can have on a target; none if it has no such kernel.
std::span<const TmaTiling> all_tma_tilings(Target target);
/// The first of those, which are worth timing on any call. The rest have widths that fill some
/// calls' waves.
std::span<const TmaTiling> usual_tma_tilings(Target target);

/// Whether its accumulators leave no registers for loads of whole tiles: of C, a residual, a hook's
/// inputs or a split's parts.
bool is_crowded(const TmaTiling& tiling);
bool can_take(const TmaTiling& tiling, const GemmSpec& spec, const GemmSizes& sizes);
/// False where the estimate is known to flatter a schedule.
bool is_promising(const GemmSpec& spec, const GemmSchedule& schedule, const GemmSizes& sizes);

/// A call's tiles, as blocks or pairs of them take them, a wave at a time. With K split, each tile
/// of the last wave, if that is not full, is cut into parts.
struct Waves {
  Waves(const TmaTiling& tiling, const GemmSizes& sizes, int processors);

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
