#pragma once

#include <ptxgen/kernels/gemm.hpp>
#include <span>

namespace ptxgen::kernels {

/// The columns of A, and rows of B, in one stage: 128 bytes, the widest swizzle.
constexpr int kWgmmaDepth = 64;

/// Those that the sm_90a kernel can have.
std::span<const WgmmaTiling> all_wgmma_tilings();

/// How many tiles there are for blocks, or pairs of them, to take.
s64 count_tiles(const WgmmaTiling& tiling, const GemmCall& call);

/// The entry `gemm`, for a spec with `wgmma` set. Throws ArgumentError.
Kernel multiply_with_wgmma(const GemmSpec& spec, Target target);

}  // namespace ptxgen::kernels
