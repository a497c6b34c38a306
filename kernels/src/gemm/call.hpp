// The host's side of a GEMM: checking a call, and working out its grid.
#pragma once

#include <ptxgen/tile/tensor_map.hpp>

#include "gemm/tiling.hpp"

namespace ptxgen::kernels {

/// The spec with the alignments that a call allows.
GemmSpec with_alignments(GemmSpec spec, const GemmCall& call);

// Whether the sm_90a kernel can have a spec's types and alignments, and take a call.
bool suits_wgmma(const GemmSpec& spec, Target target);
bool suits_wgmma(const GemmSpec& spec, const GemmCall& call);

enum class Matrix : std::uint8_t { A, B, C };
/// An operand that serves the whole batch is a stack of one.
StoredMatrices stored_matrices(const GemmSpec& spec, const Call& call, Matrix which);

/// Whether there is anything to do. Throws ArgumentError if a kernel of that spec cannot take the
/// call.
bool check_call(const GemmSpec& spec, const Call& call);

/// Blocks along x share out the tiles of one product; y and z together count the batch.
/// Throws ArgumentError if the call is not one that the kernel can take.
Dim3 plan_grid(const GemmSpec& spec, const Tiling& tiling, const Call& call, s64 splits = 1);

/// The inverse of arguments().
GemmCall read_call(const GemmSpec& spec, const Call& call);

}  // namespace ptxgen::kernels
