// The ordering model: what happens before what, among the threads of one cluster.
// The linter's simulation and the interpreter's sanitizer both drive it.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "lanes.hpp"
#include "ordering/clock.hpp"

namespace ptxgen::validator {

constexpr u32 kWarpgroupWarps = 4;

/// Who carries out a warp's instruction, and when.
struct Deed {
  Agent first = 0;
  Time time = 0;
  bool is_per_lane = true;  ///< or else one agent acts for all lanes

  Agent agent(u32 lane) const { return first + (is_per_lane ? lane : 0); }
};

/// Vector clocks for every thread. The lanes of a warp are as unordered as any two threads, until
/// they synchronise. A shuffle or a vote passes on only what they have learnt from others.
class Order {
 public:
  Order(u32 blocks, u32 warps_per_block);

  /// Forgets everything, for the next cluster. Clocks and deeds from before mean nothing now.
  /// Those numbered below `first_of_grid` are of the grids that `griddepcontrol.wait` waits for.
  void restart(u32 cluster, u32 first_of_grid);

  u32 cluster() const { return cluster_; }
  u32 blocks() const { return static_cast<u32>(warps_.size()) / warps_per_block_; }
  u32 block_of(u32 warp) const { return warp / warps_per_block_; }
  Scope distance(u32 warp, u32 other) const {
    return warps_.size() == warps_per_block_ || block_of(warp) == block_of(other) ? Scope::Block
                                                                                  : Scope::Cluster;
  }

  /// The deed of an ordinary instruction.
  Deed now(u32 warp) const { return {warp * kWarpLanes, warps_[warp].now}; }
  bool is_asynchronous(Agent agent) const { return agent >= threads_; }

  /// What a thread has learnt by synchronising.
  const Clock& clock_of(u32 thread) const {
    const Warp& warp = warps_[thread / kWarpLanes];
    return warp.cohorts[warp.cohort_of[thread % kWarpLanes]].clock;
  }
  /// Whether what an agent did at a time happens before all that a thread does from now on.
  bool precedes(Agent agent, Time time, u32 thread) const {
    return agent == thread || clock_of(thread).seen[agent] >= time ||
           (is_asynchronous(agent) && has_awaited(agent, time, thread));
  }
  /// The same for an access, of which less than that may be enough.
  bool precedes(Manner manner, Agent agent, Time time, u32 thread) const {
    return precedes(agent, time, thread) ||
           (clock_of(thread).consumed[agent] >= time &&
            (!writes(manner.kind) || manner.proxy == Proxy::Either || is_asynchronous(agent)));
  }
  /// What some lanes have learnt by synchronising, if it is the same for all of them; else null.
  const Times* seen_by_all(Lanes lanes) const {
    const Warp& warp = warps_[lanes.warp];
    const Cohort& cohort = warp.cohorts[warp.cohort_of[lowest_lane(lanes.mask)]];
    return (lanes.mask & ~cohort.mask) == 0 ? &cohort.clock.seen : nullptr;
  }
  /// For a deed that does not precede a thread: whether a wait is lacking, not just a barrier.
  bool lacks_wait(Agent agent, Time time, u32 thread) const;

  /// Adds all that the lanes have done and know to a clock.
  void release(Lanes lanes, Clock& clock);
  /// The same, but only as what is consumed.
  void consume(Lanes lanes, Clock& clock);
  /// Lets the lanes know all that a clock holds.
  void acquire(Lanes lanes, const Clock& clock);
  /// `bar.warp.sync`. Also due before and after `ldmatrix`, `stmatrix` and `wmma` touch memory,
  /// which they do for the warp as a whole.
  void sync_warp(Lanes lanes);

  /// Adds to a clock what a strong write, or an arrival, hands to threads at a distance: all that
  /// the lanes know if it is a release that reaches so far, or else what earlier fences made ready.
  void offer(const MemoryEffects& write, Lanes lanes, Scope distance, Clock& clock);
  /// A strong read, or a wait, finds what was offered from a distance. Unless it is an acquire that
  /// reaches so far, that counts only after a fence that does.
  void observe(const MemoryEffects& read, Lanes lanes, Scope distance, const Clock& clock);

  /// Carries out a fence, a commit or a wait. A wait leaves the newest `groups` pending.
  void perform(const MemoryEffects& effects, Lanes lanes, u32 groups = 0);
  /// The deed of an access that a warp adds to a queue, or with none, makes now.
  ///
  /// A warpgroup's `wgmma` have one agent, so any of its warps can vouch for all four, as CUTLASS
  /// relies on. A warp must therefore not pass a wait before the other three have caught up.
  Deed issue(Queue queue, Lanes lanes);
  /// Adds all that the lanes have issued to a queue, finished or not, to a clock.
  void release_issued(Queue queue, Lanes lanes, Clock& clock);
  /// The time of the latest deed that the warp has issued, and of the latest that a lane has
  /// awaited.
  Time issued(Queue queue, u32 warp) const { return queue_of(queue, warp).issued; }
  Time finished(Queue queue, u32 warp, u32 lane) const {
    return queue_of(queue, warp).finished[lane];
  }

  /// The agent of the copies that report to an mbarrier, and the time of its current phase.
  struct Reporting {
    Agent agent = 0;
    Time time = 0;
  };
  /// For an mbarrier that is being initialised. It carries on from the last in its place, so that
  /// clocks do not grow in a loop that makes one afresh each time.
  Reporting& reporting_to(u32 block, u32 offset);

 private:
  static constexpr std::size_t kQueues = static_cast<std::size_t>(Queue::Initializations);

  /// Lanes that know the same. A warp is one cohort until some of its lanes acquire alone.
  struct Cohort {
    u32 mask = kAllLanes;
    Clock clock;
  };
  struct Groups {
    bool is_used = false;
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
    Queue queue = Queue::None;
    u32 warp = 0;
  };

  const Groups& queue_of(Queue queue, u32 warp) const {
    return warps_[warp].queues[static_cast<std::size_t>(queue) - 1];
  }
  Groups& queue_of(Queue queue, u32 warp) {
    return warps_[warp].queues[static_cast<std::size_t>(queue) - 1];
  }
  bool has_awaited(Agent agent, Time time, u32 thread) const;
  Agent add_agents(u32 count, Owner owner);
  /// Adds what the lanes know of themselves, which their cohorts' clocks leave out.
  void publish(Lanes lanes, Times& times);
  void publish(Queue queue, Lanes lanes, Times& times) const;
  void commit(Queue queue, Lanes lanes);
  void wait(Queue queue, Lanes lanes, u32 groups);
  void fence(const MemoryEffects& effects, Lanes lanes);
  void pool_knowledge(Lanes lanes);
  void fence_initializations(Lanes lanes);
  void fence_proxy(const MemoryEffects& effects, Lanes lanes);
  /// Calls `change` on the clock of each of the lanes, and on that of no other.
  template <class Change>
  void update(Lanes lanes, Change change);

  u32 threads_;
  u32 warps_per_block_;
  u32 cluster_ = 0;
  u32 first_of_grid_ = 0;
  std::vector<Warp> warps_;
  std::vector<Owner> owners_;  ///< of each agent that is not a thread
  std::map<std::pair<u32, u32>, Reporting> mbarriers_;
  Clock scratch_;
};

}  // namespace ptxgen::validator
