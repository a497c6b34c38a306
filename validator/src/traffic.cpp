#include "traffic.hpp"

#include <algorithm>

namespace ptxgen::validator {
namespace {

constexpr u32 kBanks = 32;
constexpr u32 kBankBytes = 4;

/// The most distinct rows that any one bank must serve. An aligned access covers whole banks, so
/// its first stands for all of them.
u32 deepest_bank(const u32* offsets, u32 lanes) {
  PerLane<u32> words;
  std::array<u32, kBanks> served{};  // the lanes that brought each bank a new word
  u32 deepest = 0;
  for (const u32 lane : EachLane{lanes}) {
    words[lane] = offsets[lane] / kBankBytes;
    u32& bank = served[words[lane] % kBanks];
    bool is_new = true;
    for (const u32 other : EachLane{bank}) is_new &= words[other] != words[lane];
    bank |= u32{is_new} << lane;
    deepest = std::max(deepest, count_lanes(bank));
  }
  return deepest;
}

}  // namespace

Cost bank_passes(const u32* offsets, u32 lanes, u32 bytes) {
  const u32 per_pass = kBanks * kBankBytes / std::max(bytes, kBankBytes);
  Cost cost;
  for (u32 first = 0; first < kWarpLanes; first += per_pass) {
    const u32 served = lanes & first_lanes(per_pass) << first;
    cost.actual += deepest_bank(offsets, served);
    cost.least += served != 0 ? 1 : 0;
  }
  return cost;
}

Cost sector_bytes(const u64* addresses, u32 lanes, u32 bytes) {
  PerLane<u64> sorted;
  u32 count = 0;
  for (const u32 lane : EachLane{lanes}) sorted[count++] = addresses[lane];
  if (!std::is_sorted(sorted.begin(), sorted.begin() + count))
    std::sort(sorted.begin(), sorted.begin() + count);
  Cost cost;
  for (u32 i = 0; i < count; ++i) {
    if (i == 0 || sorted[i] != sorted[i - 1]) cost.least += bytes;
    if (i == 0 || sorted[i] / kSectorBytes != sorted[i - 1] / kSectorBytes)
      cost.actual += kSectorBytes;
  }
  return cost;
}

}  // namespace ptxgen::validator
