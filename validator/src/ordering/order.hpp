// The ordering model: what happens before what, among the threads of one cluster.
// The linter's simulation and the interpreter's sanitizer both drive it.
#pragma once

#include <optional>
#include <vector>

#include "lanes.hpp"
#include "ordering/clock.hpp"

namespace ptxgen::validator {

/// Asynchronous work that is committed and awaited in groups.
enum class Queue : std::uint8_t {
  Copies,      ///< `cp.async`
  BulkCopies,  ///< `cp.async.bulk` with `.bulk_group`
  Products,    ///< `wgmma`
};

/// Who carries out a warp's instruction, and when.
struct Deed {
  Agent first = 0;
  Time time = 0;
  bool is_per_lane = true;  ///< or else one agent acts for all lanes

  Agent agent(u32 lane) const { return first + (is_per_lane ? lane : 0); }
};

/// Vector clocks for every thread. The lanes of a warp are as unordered as any two threads, until
/// they synchronise; a shuffle or a vote does not count.
class Order {
 public:
  explicit Order(u32 warps);

  /// Forgets everything, for the next cluster. Clocks and deeds from before mean nothing now.
  void restart();

  /// The deed of an ordinary instruction.
  Deed now(u32 warp) const { return {warp * kWarpLanes, warps_[warp].now}; }
  bool is_asynchronous(Agent agent) const { return agent >= threads_; }

  /// Whether what an agent did at a time happens before all that a thread does from now on.
  bool precedes(Agent agent, Time time, u32 thread) const {
    return agent == thread || clock_of(thread).seen[agent] >= time ||
           (is_asynchronous(agent) && has_awaited(agent, time, thread));
  }
  /// What some lanes have learnt by synchronising, if it is the same for all of them; else null.
  const Times* seen_by_all(Lanes lanes) const {
    const Warp& warp = warps_[lanes.warp];
    const Cohort& cohort = warp.cohorts[warp.cohort_of[lowest_lane(lanes.mask)]];
    return (lanes.mask & ~cohort.mask) == 0 ? &cohort.clock.seen : nullptr;
  }
  /// Whether, besides, a proxy fence stands between the two.
  bool is_fenced(Agent agent, Time time, u32 thread) const {
    return clock_of(thread).fenced[agent] >= time;
  }
  /// For a deed that does not precede a thread: whether a wait is lacking, not just a barrier.
  bool lacks_wait(Agent agent, Time time, u32 thread) const;

  /// Adds all that the lanes have done and know to a clock.
  void release(Lanes lanes, Clock& clock);
  /// Lets the lanes know all that a clock holds.
  void acquire(Lanes lanes, const Clock& clock);
  /// `bar.warp.sync`. Also due before and after `ldmatrix`, `stmatrix` and `wmma` touch memory,
  /// which they do for the warp as a whole.
  void sync_warp(Lanes lanes);
  /// `fence.proxy.async`.
  void fence_proxy(Lanes lanes);

  /// The deed of an instruction that a warp adds to a queue.
  ///
  /// A warpgroup's products have one agent, so any of its warps can vouch for all four, as CUTLASS
  /// relies on. A warp must therefore not pass a wait before the other three have caught up.
  Deed issue(Queue queue, u32 warp);
  void commit(Queue queue, Lanes lanes);
  /// Finishes all but the lanes' newest `groups` committed groups.
  void wait(Queue queue, Lanes lanes, u32 groups);
  /// Adds the lanes' `cp.async` copies so far to a clock: `cp.async.mbarrier.arrive`.
  void release_copies(Lanes lanes, Clock& clock);
  /// The time of the latest deed that the warp has issued, and of the latest that a lane has
  /// awaited.
  Time issued(Queue queue, u32 warp) const { return queue_of(queue, warp).issued; }
  Time finished(Queue queue, u32 warp, u32 lane) const {
    return queue_of(queue, warp).finished[lane];
  }

  /// An agent whose deeds are over when its owner raises it in a clock.
  Agent add_agent() { return add_agents(1, {}); }

 private:
  static constexpr std::size_t kQueues = 3;

  /// Lanes that know the same. A warp is one cohort until some of its lanes acquire alone.
  struct Cohort {
    u32 mask = kAllLanes;
    Clock clock;
  };
  struct Groups {
    std::optional<Agent> first_agent;
    Time issued = 0;
    PerLane<Time> finished{};
    PerLane<std::vector<Time>> committed;
  };
  struct Warp {
    Time now = 1;
    std::vector<Cohort> cohorts{1};
    PerLane<u8> cohort_of{};
    std::array<Groups, kQueues> queues;
  };
  struct Owner {
    std::optional<Queue> queue;
    u32 warp = 0;
  };

  const Clock& clock_of(u32 thread) const {
    const Warp& warp = warps_[thread / kWarpLanes];
    return warp.cohorts[warp.cohort_of[thread % kWarpLanes]].clock;
  }
  const Groups& queue_of(Queue queue, u32 warp) const {
    return warps_[warp].queues[static_cast<std::size_t>(queue)];
  }
  Groups& queue_of(Queue queue, u32 warp) {
    return warps_[warp].queues[static_cast<std::size_t>(queue)];
  }
  bool has_awaited(Agent agent, Time time, u32 thread) const;
  Agent add_agents(u32 count, Owner owner);
  /// Adds what the lanes know of themselves, which their cohorts' clocks leave out.
  void publish(Lanes lanes, Times& times);
  /// Calls `change` on the clock of each of the lanes, and on that of no other.
  template <class Change>
  void update(Lanes lanes, Change change);

  u32 threads_;
  std::vector<Warp> warps_;
  std::vector<Owner> owners_;  ///< of each agent that is not a thread
  Clock scratch_;
};

}  // namespace ptxgen::validator
