#pragma once

#include <deque>

#include "cpu/code.hpp"
#include "ordering/mma_operands.hpp"

namespace ptxgen::cpu {

/// A warp's 16 rows of A, as four registers hold them: the upper and the lower 8 rows for the first
/// half of k, and the same for the second. Four lanes hold a row.
struct alignas(64) FragmentOfA : std::array<u32, std::size_t{4} * kWarpLanes> {};

/// One warp's share of a `wgmma` that is in flight, with the operands that it took at issue.
struct Product {
  const Step* step = nullptr;
  validator::MmaOperands operands;
  unsigned first_lane = 0;
  u64 b_descriptor = 0;
  std::optional<u64> a_descriptor{};
  FragmentOfA a;  ///< only without a descriptor
  bool accumulates = false;

  bool is_computed = false;
  u32 commits_since = 0;
};

/// Oldest first.
using Products = std::deque<Product>;

}  // namespace ptxgen::cpu
