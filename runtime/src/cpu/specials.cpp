#include "cpu/specials.hpp"

#include <chrono>

namespace ptxgen::cpu {

using isa::Special;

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

u64 value_of(Special special, u64 axis, const Position& position, u32 thread) {
  const auto along = [axis](Dim3 extent) {
    return axis == 0 ? extent.x : axis == 1 ? extent.y : extent.z;
  };
  const u32 own = 1U << thread % kWarpSize;
  switch (special) {
    case Special::Tid: return along(coordinates_of(thread, position.block_size));
    case Special::Ntid: return along(position.block_size);
    case Special::Ctaid: return along(position.block);
    case Special::Nctaid: return along(position.grid);
    case Special::Laneid: return thread % kWarpSize;
    case Special::Warpid: return thread / kWarpSize;
    case Special::Nwarpid: return 64;
    case Special::Nsmid: return 1;
    case Special::LanemaskEq: return own;
    case Special::LanemaskLt: return own - 1;
    case Special::LanemaskLe: return own | (own - 1);
    case Special::LanemaskGe: return ~(own - 1);
    case Special::LanemaskGt: return ~(own | (own - 1));
    case Special::DynamicSmemSize: return position.dynamic_shared_bytes;
    case Special::TotalSmemSize:
    case Special::AggrSmemSize: return position.static_shared_bytes + position.dynamic_shared_bytes;
    case Special::Clusterid: return along(position.block) / along(position.cluster_size);
    case Special::Nclusterid: return along(clusters_in(position.grid, position.cluster_size));
    case Special::ClusterCtaid: return along(position.block) % along(position.cluster_size);
    case Special::ClusterNctaid: return along(position.cluster_size);
    case Special::ClusterCtarank: return position.rank;
    case Special::ClusterNctarank: return position.cluster_size.volume();
    case Special::IsExplicitCluster: return u64{position.cluster_size.volume() > 1};
    default: return 0;
  }
}

}  // namespace ptxgen::cpu
