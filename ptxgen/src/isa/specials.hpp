// The values of special registers.
#pragma once

#include "isa/vocabulary.hpp"

namespace ptxgen::isa {

/// Where a block stands in its launch.
struct Placement {
  Dim3 grid;
  Dim3 block_size;
  Dim3 cluster_size;
  Dim3 block{0, 0, 0};
  u32 rank = 0;  ///< in its cluster
  u32 static_shared_bytes = 0;
  u32 dynamic_shared_bytes = 0;
  /// The address of the driver's memory for a barrier across the grid, which cooperative groups
  /// read from `%envreg1` and `%envreg2`. Only a cooperative launch has any.
  u64 grid_workspace = 0;
};

/// The coordinates of the element of a given rank, x fastest.
Dim3 coordinates_of(u64 rank, Dim3 extent);
/// How many clusters a grid has along each axis.
Dim3 clusters_in(Dim3 grid, Dim3 cluster_size);
/// The coordinates in the grid of the block that has a given rank in a cluster.
Dim3 block_in(Dim3 cluster, Dim3 cluster_size, u32 rank);

/// Whether it differs among a block's threads. If so, it is the same in every block.
bool varies_by_thread(Special special);
/// Whether it changes while a thread runs. If so, time_of() gives it.
bool is_timer(Special special);

u64 value_of(Special special, u64 axis, const Placement& placement, u32 thread);
/// The clocks count the steps run, so that they read the same in every run; the global timer is
/// the host's.
u64 time_of(Special special, u64 steps);

}  // namespace ptxgen::isa
