// The host's side of a GEMM: checking a call, and working out its grid.
#pragma once

#include "gemm/tiling.hpp"

namespace ptxgen::kernels {

/// Blocks along x share out the tiles of one product; y and z together count the batch.
/// Throws ArgumentError if the call is not one that the kernel can take.
Dim3 plan_grid(const GemmSpec& spec, const Tiling& tiling, const Call& call, s64 splits = 1);

/// The inverse of arguments().
GemmCall read_call(const GemmSpec& spec, const Call& call);

}  // namespace ptxgen::kernels
