// What one warp's access costs the memory system. The linter's notes and the profile both use it.
#pragma once

#include "lanes.hpp"

namespace ptxgen::validator {

/// A cost, beside the least that any addresses could have had.
struct Cost {
  u32 actual = 0;
  u32 least = 0;
};

/// Passes through the 32 banks of shared memory. Each lane accesses `bytes`, at most 16, at its
/// offset. A pass serves 32 lanes of 4 bytes, 16 of 8, or 8 of 16 (and so one tile of `ldmatrix`).
Cost bank_passes(const u32* offsets, u32 lanes, u32 bytes);

constexpr u32 kSectorBytes = 32;

/// The bytes in the global sectors that the lanes touch, beside the distinct bytes that they use.
/// Each address is aligned to `bytes`, which is at most a sector.
Cost sector_bytes(const u64* addresses, u32 lanes, u32 bytes);

}  // namespace ptxgen::validator
