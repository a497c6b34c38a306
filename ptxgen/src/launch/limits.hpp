// The limits on a launch that every supported GPU has.
#pragma once

#include <ptxgen/type.hpp>

namespace ptxgen {

constexpr u64 kMaxThreadsPerBlock = 1024;
constexpr Dim3 kMaxBlock{1024, 1024, 64};
constexpr Dim3 kMaxGrid{0x7fffffff, 65535, 65535};
constexpr u64 kMaxStaticSharedBytes = u64{48} * 1024;

constexpr bool fits(Dim3 extent, Dim3 limit) {
  return extent.x != 0 && extent.y != 0 && extent.z != 0 && extent.x <= limit.x &&
         extent.y <= limit.y && extent.z <= limit.z;
}

constexpr bool is_valid_block(Dim3 block) {
  return fits(block, kMaxBlock) && block.volume() <= kMaxThreadsPerBlock;
}

}  // namespace ptxgen
