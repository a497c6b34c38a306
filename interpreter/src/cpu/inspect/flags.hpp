#pragma once

#include "cpu/inspect/releases.hpp"
#include "ordering/order.hpp"

namespace ptxgen::cpu {

/// The order that one cluster's threads make by fences and atomic accesses.
///
/// An atomic write releases what its thread had done at its last fence, or all if it is `.release`.
/// Every atomic read acquires, since much CUDA code relies on that and works.
class Flags {
 public:
  Flags(validator::Order& order, Releases& releases, u32 warps)
      : order_(order), releases_(releases), fences_(warps) {}

  /// Due after the order has restarted.
  void restart(u32 cluster);
  /// Stands in clocks for all other clusters. Its times are the numbers of their releases.
  validator::Agent outside() const { return outside_; }

  void fence(validator::Lanes lanes, bool reaches_other_clusters);
  /// `places` are by lane.
  void write(validator::Lanes lanes, std::byte* const* places, bool is_global);
  void read(validator::Lanes lanes, std::byte* const* places);

 private:
  /// Flags whose addresses fall in one bucket count as one.
  static constexpr u32 kBuckets = 61;

  struct Fence {
    bool exists = false;
    u32 thread = 0;
    validator::Time time = 0;  ///< the thread's, just after it
    validator::Clock near;
    validator::Times far;
    bool is_far_published = true;
    validator::Time release = 0;
  };

  void adopt_earlier_fences(validator::Lanes lanes);
  static u64 buckets_of(validator::Lanes lanes, std::byte* const* places);

  validator::Order& order_;
  Releases& releases_;
  u32 cluster_ = 0;
  validator::Agent outside_ = 0;
  bool has_fences_ = false;
  std::vector<Fence> fences_;  ///< by warp
  std::array<validator::Clock, kBuckets> buckets_;
  u64 used_buckets_ = 0;
  validator::Clock learnt_;
};

}  // namespace ptxgen::cpu
