#pragma once

#include <deque>

#include "cpu/code.hpp"

namespace ptxgen::cpu {

/// A warp's 16 rows of A, as four registers hold them: the upper and the lower 8 rows for the first
/// half of k, and the same for the second. Four lanes hold a row.
struct alignas(64) FragmentOfA : std::array<u32, std::size_t{4} * kWarpLanes> {};

/// One warp's share of a `wgmma` that is in flight, with the operands that it took at issue.
struct Product {
  const Step* step = nullptr;
  unsigned first_lane = 0;
  u64 b_descriptor = 0;
  std::optional<u64> a_descriptor;
  FragmentOfA a;  ///< only without a descriptor
  bool transposes_a = false;
  bool transposes_b = false;
  bool negates = false;
  bool accumulates = false;

  bool is_computed = false;
  u32 commits_since = 0;
  /// For the sanitizer: where its accumulators have been moved to, and are no more ready.
  std::vector<Slot> copies;

  void forget_copies(std::span<const Slot> overwritten) {
    std::erase_if(copies, [&](const Slot& copy) { return shares_slot({&copy, 1}, overwritten); });
  }
};

/// Oldest first.
using Products = std::deque<Product>;

}  // namespace ptxgen::cpu
