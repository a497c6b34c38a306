#include "cpu/inspect/releases.hpp"

namespace ptxgen::cpu {
namespace {

/// Beyond this many, a cluster's oldest releases count as one.
constexpr std::size_t kMaxReleasesKept = 8;

}  // namespace

using validator::Time;

Time Releases::publish(u32 cluster, const validator::Times& seen) {
  const std::scoped_lock lock(mutex_);
  std::vector<Release>& releases = by_cluster_[cluster];
  Release release{++count_, seen};
  if (!releases.empty()) release.seen.join(releases.back().seen);
  releases.push_back(std::move(release));
  if (releases.size() > kMaxReleasesKept) {
    releases[1].number = releases[0].number;
    releases.erase(releases.begin());
  }
  return count_;
}

Time Releases::first_with(u32 cluster, validator::Agent agent, Time time) {
  const std::scoped_lock lock(mutex_);
  const auto found = by_cluster_.find(cluster);
  if (found == by_cluster_.end()) return 0;
  for (const Release& release : found->second) {
    if (release.seen[agent] >= time) return release.number;
  }
  return 0;
}

void Releases::attach(Time release, const std::byte* flag) {
  std::atomic<Time>& slot = slot_of(flag);
  for (Time old = slot; old < release && !slot.compare_exchange_weak(old, release);) {
  }
}

}  // namespace ptxgen::cpu
