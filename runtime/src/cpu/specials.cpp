#include "cpu/specials.hpp"

namespace ptxgen::cpu {

using isa::Special;

Dim3 coordinates_of(u64 rank, Dim3 extent) {
  return {static_cast<u32>(rank % extent.x), static_cast<u32>(rank / extent.x % extent.y),
          static_cast<u32>(rank / extent.x / extent.y)};
}

bool is_implemented(Special special) {
  return special <= Special::LanemaskGt || special == Special::DynamicSmemSize;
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
    default: return 0;
  }
}

}  // namespace ptxgen::cpu
