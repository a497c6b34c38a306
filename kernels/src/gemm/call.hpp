// The host's side of a GEMM: checking a call, and working out its grid.
#pragma once

#include <algorithm>

#include "gemm/tiling.hpp"

namespace ptxgen::kernels {

/// All that a schedule goes by.
struct GemmSizes {
  s64 m;
  s64 n;
  s64 k;
  s64 batch;
  s64 groups = 0;  ///< if not 0, the batch is 1

  /// Each throws ShapeError for a size out of range.
  static GemmSizes of(const GemmCall& call);
  /// This one also refuses what a kernel of that spec cannot take, and its views do not check.
  static GemmSizes read(const GemmSpec& spec, const Call& call);

  /// With groups, the most that there can be.
  s64 row_tiles(s64 height) const {
    return groups != 0 ? std::min(m, m / height + groups + 1) : ceil_div(m, height);
  }
  /// Of an average group.
  s64 rows_together() const { return ceil_div(m, std::max<s64>(groups, 1)); }
  bool is_empty() const { return m == 0 || n == 0 || batch == 0; }
  /// Whether the sm_90a kernel can count its tiles and their coordinates.
  bool suit_tma() const;
};

/// The spec with the alignments that a call allows.
GemmSpec with_alignments(GemmSpec spec, const GemmCall& call);

// Whether the sm_90a kernel can have a spec's types and alignments, and take a call.
bool suits_tma(const GemmSpec& spec, Target target);
bool suits_tma(const GemmSpec& spec, const GemmCall& call);

/// Blocks along x share out the tiles of one product; y and z together count the batch.
Dim3 plan_grid(const Tiling& tiling, const GemmSizes& sizes, s64 splits = 1);

}  // namespace ptxgen::kernels
