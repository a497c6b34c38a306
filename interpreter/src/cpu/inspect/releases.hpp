#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <unordered_map>

#include "ordering/clock.hpp"

namespace ptxgen::cpu {

/// What the clusters of a launch have released to each other through global memory. Any thread may
/// use it.
///
/// Releases are numbered in one sequence, and whoever acquires one is taken to know all before it.
/// That costs the same however many flags a kernel has. It can hide a race, and never invents one.
class Releases {
 public:
  /// Records what a cluster now makes known, and returns the release's number.
  validator::Time publish(u32 cluster, const validator::Times& seen);
  /// The first release that makes a deed of some cluster known, or 0.
  validator::Time first_with(u32 cluster, validator::Agent agent, validator::Time time);

  /// Lets whoever reads a flag from now on acquire a release.
  void attach(validator::Time release, const std::byte* flag);
  validator::Time attached_to(const std::byte* flag) { return slot_of(flag); }

 private:
  struct Release {
    validator::Time number;
    validator::Times seen;  ///< with all that its cluster released before
  };

  std::atomic<validator::Time>& slot_of(const std::byte* flag) {
    return flags_[reinterpret_cast<u64>(flag) / 4 % flags_.size()];
  }

  std::mutex mutex_;
  validator::Time count_ = 0;
  std::unordered_map<u32, std::vector<Release>> by_cluster_;
  std::array<std::atomic<validator::Time>, 4093> flags_{};
};

}  // namespace ptxgen::cpu
