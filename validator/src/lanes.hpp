#pragma once

#include <array>
#include <bit>
#include <iterator>
#include <ptxgen/type.hpp>

namespace ptxgen::validator {

constexpr u32 kWarpLanes = kWarpSize;
constexpr u32 kAllLanes = ~u32{0};

template <class T>
using PerLane = std::array<T, kWarpLanes>;

constexpr bool has_lane(u32 mask, u32 lane) { return (mask >> lane & 1) != 0; }
constexpr u32 lowest_lane(u32 mask) { return static_cast<u32>(std::countr_zero(mask)); }
constexpr u32 count_lanes(u32 mask) { return static_cast<u32>(std::popcount(mask)); }
constexpr u32 first_lanes(u32 count) { return count >= kWarpLanes ? kAllLanes : (1U << count) - 1; }

/// `for (const u32 lane : EachLane{mask})` visits the bits that are set, lowest first.
struct EachLane {
  u32 mask;

  EachLane begin() const { return *this; }
  static std::default_sentinel_t end() { return {}; }
  u32 operator*() const { return lowest_lane(mask); }
  void operator++() { mask &= mask - 1; }
  bool operator==(std::default_sentinel_t /*end*/) const { return mask == 0; }
};

/// Some lanes of one warp. Warps are numbered across a cluster, block after block.
struct Lanes {
  u32 warp = 0;
  u32 mask = 0;

  /// A lane's number across the cluster.
  constexpr u32 thread(u32 lane) const { return warp * kWarpLanes + lane; }
};

}  // namespace ptxgen::validator
