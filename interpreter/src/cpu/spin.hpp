// Telling a cluster that spins for ever from one that is slow, or that will give up.
#pragma once

#include <map>

#include "cpu/inspect/profiler.hpp"
#include "cpu/scheduler.hpp"

namespace ptxgen::cpu {

/// Some bytes of global memory, and the values that they had when they were added.
class Awaited {
 public:
  void add(std::byte* place, u32 bytes);
  void merge(Awaited&& other) { values_.merge(std::move(other).values_); }

  bool is_empty() const { return values_.empty(); }
  bool overlaps(std::byte* place, u32 bytes) const;
  bool is_unchanged() const;
  bool has_any(const std::function<bool(u64 address)>& test) const;

 private:
  std::map<std::byte*, std::byte> values_;
};

/// A thread at an instruction.
struct Site {
  static Site of(const Step& step, const Group& group, unsigned lane);

  const Step* step = nullptr;
  Dim3 block;
  Dim3 thread;
};

/// A loop that a cluster cannot leave until somebody else changes memory.
struct Spin {
  Site poll;
  Awaited awaited;  ///< all the global memory that the loop reads
  /// If not, it only polls and changes nothing, and a count or a clock might yet end it.
  bool is_proved = true;
};

/// Whether a lane's part in an access that is about to be made gives memory another value. Where
/// that is hard to tell, a write is taken to.
bool changes_memory(const Touch& touch, const Group& group, unsigned lane);

/// Watches a cluster for as long as it lives, while no other cluster runs.
///
/// A cluster spins if it comes back to the state in which the watch found it, and has changed no
/// memory on the way. Only the registers that steer it count as its state. So a count of turns that
/// ends the loop tells one turn from the next, and one that is merely kept does not.
class SpinWatch {
 public:
  SpinWatch(Cluster& cluster, std::span<const Scheduler> groups);
  ~SpinWatch();
  SpinWatch(const SpinWatch&) = delete;
  SpinWatch& operator=(const SpinWatch&) = delete;

  /// Whether the cluster has done something that others could see, or that cannot be followed.
  bool has_seen_work() const;
  /// The spin, if the cluster is back where it was. Ask once every group has had a turn.
  std::optional<Spin> spin() const;
  /// What it has polled in global memory so far, if anything, without that proof.
  std::optional<Spin> polling() const {
    return spin_.awaited.is_empty() ? std::nullopt
                                    : std::optional(Spin{spin_.poll, spin_.awaited, false});
  }

 private:
  /// The state of a group.
  struct Snapshot {
    std::vector<u64> control;
    std::vector<std::byte> local_memory;
    std::vector<std::byte> registers;
  };

  void note(const Touch& touch, const Group& group);

  Cluster& cluster_;
  std::span<const Scheduler> groups_;
  std::vector<Snapshot> snapshots_;
  Profiler trace_;  ///< says which steps have run
  Profiler* outer_profiler_;
  Onlooker outer_onlooker_;
  bool has_changed_memory_ = false;
  Spin spin_;
};

}  // namespace ptxgen::cpu
