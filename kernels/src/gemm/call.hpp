// The host's side of a GEMM: checking a call, and working out its grid.
#pragma once

#include "gemm/tiling.hpp"

namespace ptxgen::kernels {

/// All that a schedule goes by.
struct GemmSizes {
  s64 m;
  s64 n;
  s64 k;
  s64 batch;

  /// Each throws ShapeError for a size out of range.
  static GemmSizes of(const GemmCall& call);
  /// This one also refuses what a kernel of that spec cannot take, and its views do not check.
  static GemmSizes read(const GemmSpec& spec, const Call& call);

  bool is_empty() const { return m == 0 || n == 0 || batch == 0; }
  /// Whether the sm_90a kernel can count its tiles and their coordinates.
  bool suit_wgmma() const;
};

/// The spec with the alignments that a call allows.
GemmSpec with_alignments(GemmSpec spec, const GemmCall& call);

// Whether the sm_90a kernel can have a spec's types and alignments, and take a call.
bool suits_wgmma(const GemmSpec& spec, Target target);
bool suits_wgmma(const GemmSpec& spec, const GemmCall& call);

/// Blocks along x share out the tiles of one product; y and z together count the batch.
Dim3 plan_grid(const Tiling& tiling, const GemmSizes& sizes, s64 splits = 1);

}  // namespace ptxgen::kernels
