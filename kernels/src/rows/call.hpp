// The host's side of the row kernels.
#pragma once

#include <ptxgen/kernels/rows.hpp>

namespace ptxgen::kernels {

/// How threads share out a row.
struct RowTiling {
  int width;        ///< the elements of one access
  int row_threads;  ///< up to 32 share a block with other rows
  int blocks = 1;   ///< of a cluster, which share those threads
  int accesses;     ///< by each thread: in all, or if the row is streamed, in each turn

  /// Throws ArgumentError if no kernel has that spec.
  explicit RowTiling(const RowSpec& spec);

  int threads() const { return row_threads <= kWarpSize ? 128 : row_threads / blocks; }
  int rows_per_block() const { return threads() * blocks / row_threads; }
};

inline Type operand_type(const RowSpec& spec, bool is_in_f32) {
  return is_in_f32 ? Type::F32 : spec.type;
}

std::string_view name_of(RowOperation operation);

/// Throws ArgumentError if the call is not one that the kernel can take.
Dim3 plan_grid(const RowSpec& spec, const RowTiling& tiling, const Call& call);

}  // namespace ptxgen::kernels
