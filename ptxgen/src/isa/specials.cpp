#include "isa/specials.hpp"

#include <chrono>

namespace ptxgen::isa {

Dim3 coordinates_of(u64 rank, Dim3 extent) {
  return {static_cast<u32>(rank % extent.x), static_cast<u32>(rank / extent.x % extent.y),
          static_cast<u32>(rank / extent.x / extent.y)};
}

Dim3 clusters_in(Dim3 grid, Dim3 cluster_size) {
  return {grid.x / cluster_size.x, grid.y / cluster_size.y, grid.z / cluster_size.z};
}

Dim3 block_in(Dim3 cluster, Dim3 cluster_size, u32 rank) {
  const Dim3 within = coordinates_of(rank, cluster_size);
  return {cluster.x * cluster_size.x + within.x, cluster.y * cluster_size.y + within.y,
          cluster.z * cluster_size.z + within.z};
}

bool is_timer(Special special) {
  return special >= Special::Clock && special <= Special::GlobaltimerHi;
}

u64 time_of(Special special, u64 steps) {
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  const u64 time = special <= Special::Clock64 ? steps : static_cast<u64>(now.count());
  return special == Special::ClockHi || special == Special::GlobaltimerHi ? time >> 32 : time;
}

bool varies_by_thread(Special special) {
  return special == Special::Tid || special == Special::Laneid || special == Special::Warpid ||
         (special >= Special::LanemaskEq && special <= Special::LanemaskGt);
}

u64 value_of(Special special, u64 axis, const Placement& placement, u32 thread) {
  const auto along = [axis](Dim3 extent) {
    return axis == 0 ? extent.x : axis == 1 ? extent.y : extent.z;
  };
  const u32 own = 1U << thread % kWarpSize;
  switch (special) {
    case Special::Tid: return along(coordinates_of(thread, placement.block_size));
    case Special::Ntid: return along(placement.block_size);
    case Special::Ctaid: return along(placement.block);
    case Special::Nctaid: return along(placement.grid);
    case Special::Laneid: return thread % kWarpSize;
    case Special::Warpid: return thread / kWarpSize;
    case Special::Nwarpid: return 64;
    case Special::Nsmid: return 1;
    case Special::LanemaskEq: return own;
    case Special::LanemaskLt: return own - 1;
    case Special::LanemaskLe: return own | (own - 1);
    case Special::LanemaskGe: return ~(own - 1);
    case Special::LanemaskGt: return ~(own | (own - 1));
    case Special::DynamicSmemSize: return placement.dynamic_shared_bytes;
    case Special::TotalSmemSize:
    case Special::AggrSmemSize:
      return placement.static_shared_bytes + placement.dynamic_shared_bytes;
    case Special::Clusterid: return along(placement.block) / along(placement.cluster_size);
    case Special::Nclusterid: return along(clusters_in(placement.grid, placement.cluster_size));
    case Special::ClusterCtaid: return along(placement.block) % along(placement.cluster_size);
    case Special::ClusterNctaid: return along(placement.cluster_size);
    case Special::ClusterCtarank: return placement.rank;
    case Special::ClusterNctarank: return placement.cluster_size.volume();
    case Special::IsExplicitCluster: return u64{placement.cluster_size.volume() > 1};
    case Special::Envreg:
      if (axis == 1) return placement.grid_workspace >> 32;
      return axis == 2 ? static_cast<u32>(placement.grid_workspace) : 0;
    default: return 0;
  }
}

}  // namespace ptxgen::isa
