// What the lanes of a warp get from one another.
#pragma once

#include "isa/semantics.hpp"

namespace ptxgen::isa {

struct ShuffleSource {
  u32 lane;
  bool is_in_range;  ///< if not, `lane` is the asker's own
};

/// Whose value a lane gets from `shfl`, given its operands b and c.
constexpr ShuffleSource shuffle_source(Mod mode, u32 lane, u64 b, u64 c) {
  const auto own = static_cast<int>(lane);
  const auto distance = static_cast<int>(b & 31);
  const auto segment = static_cast<int>(c >> 8 & 31);
  const int first = own & segment;
  const int limit = first | (static_cast<int>(c & 31) & ~segment);
  const int source = mode == Mod::Bfly   ? own ^ distance
                     : mode == Mod::Up   ? own - distance
                     : mode == Mod::Down ? own + distance
                                         : first | (distance & ~segment);
  const bool is_in_range = mode == Mod::Up ? source >= limit : source <= limit;
  return {is_in_range ? static_cast<u32>(source) : lane, is_in_range};
}

struct Exchanged {
  u64 value = 0;
  bool predicate = false;  ///< the second result of `d|p`
};

/// What `vote`, `match`, `redux` or `elect` gives a lane. `offers` has each lane's first operand,
/// and `present` says which lanes take part.
Exchanged exchange(const Operation& operation, u32 lane, const u64* offers, u32 present);

}  // namespace ptxgen::isa
