#include "ordering/order.hpp"

#include <utility>

namespace ptxgen::validator {
namespace {

/// A wait can leave only so many groups pending, so older ones need not be told apart.
constexpr std::ptrdiff_t kGroupsRemembered = 256;

void raise_each(Times& times, Agent first, u32 lanes, const PerLane<Time>& values) {
  if (lanes == kAllLanes) return times.raise(first, values.data(), kWarpLanes);
  for (const u32 lane : EachLane{lanes}) times.raise(first + lane, values[lane]);
}

}  // namespace

Order::Order(u32 blocks, u32 warps_per_block)
    : threads_(blocks * warps_per_block * kWarpLanes),
      warps_per_block_(warps_per_block),
      warps_(std::size_t{blocks} * warps_per_block) {}

void Order::restart(u32 cluster, u32 first_of_grid) {
  cluster_ = cluster;
  first_of_grid_ = first_of_grid;
  owners_.clear();
  mbarriers_.clear();
  for (Warp& warp : warps_) {
    warp.now = 1;
    warp.cohorts.resize(1);
    warp.cohorts[0].mask = kAllLanes;
    warp.cohorts[0].clock.clear();
    warp.cohort_of = {};
    for (Groups& groups : warp.queues) {
      if (!std::exchange(groups.is_used, false)) continue;
      groups.first_agent.reset();
      groups.issued = 0;
      groups.finished = {};
      for (std::vector<Time>& times : groups.committed) times.clear();
    }
  }
}

bool Order::has_awaited(Agent agent, Time time, u32 thread) const {
  const Queue queue = owners_[agent - threads_].queue;
  if (queue == Queue::None) return false;
  const Groups& own = queue_of(queue, thread / kWarpLanes);
  const u32 lane = thread % kWarpLanes;
  return own.first_agent == agent - (is_per_lane(queue) ? lane : 0) && own.finished[lane] >= time;
}

bool Order::lacks_wait(Agent agent, Time time, u32 thread) const {
  if (!is_asynchronous(agent)) return false;
  const Owner& owner = owners_[agent - threads_];
  if (owner.queue == Queue::None) return true;
  const Groups& theirs = queue_of(owner.queue, owner.warp);
  // If this thread has awaited its own counterpart, the owner's wait is merely yet to come.
  return theirs.finished[agent - theirs.first_agent.value_or(agent)] < time &&
         finished(owner.queue, thread / kWarpLanes, thread % kWarpLanes) < time;
}

void Order::publish(Lanes lanes, Times& times) {
  PerLane<Time> now;
  now.fill(warps_[lanes.warp].now++);
  raise_each(times, lanes.thread(0), lanes.mask, now);
  for (std::size_t queue = 1; queue <= kQueues; ++queue)
    publish(static_cast<Queue>(queue), lanes, times);
}

void Order::publish(Queue queue, Lanes lanes, Times& times) const {
  const Groups& groups = queue_of(queue, lanes.warp);
  if (!groups.first_agent) return;
  if (!is_per_lane(queue)) {
    times.raise(*groups.first_agent, groups.finished[lowest_lane(lanes.mask)]);
  } else {
    raise_each(times, *groups.first_agent, lanes.mask, groups.finished);
  }
}

template <class Change>
void Order::update(Lanes lanes, Change change) {
  Warp& warp = warps_[lanes.warp];
  std::vector<Cohort>& cohorts = warp.cohorts;
  if (cohorts.size() == 1 && lanes.mask == kAllLanes) return change(cohorts[0].clock);

  for (std::size_t i = cohorts.size(); i-- > 0;) {
    const u32 others = cohorts[i].mask & ~lanes.mask;
    if (others == cohorts[i].mask) continue;
    if (others != 0) cohorts.push_back({others, cohorts[i].clock});
    cohorts[i].mask &= lanes.mask;
    change(cohorts[i].clock);
  }
  for (std::size_t i = 0; i < cohorts.size(); ++i) {
    for (std::size_t j = cohorts.size(); --j > i;) {
      if (cohorts[j].clock != cohorts[i].clock) continue;
      cohorts[i].mask |= cohorts[j].mask;
      cohorts.erase(cohorts.begin() + static_cast<std::ptrdiff_t>(j));
    }
    for (const u32 lane : EachLane{cohorts[i].mask}) warp.cohort_of[lane] = static_cast<u8>(i);
  }
}

void Order::release(Lanes lanes, Clock& clock) {
  if (lanes.mask == 0) return;
  for (const Cohort& cohort : warps_[lanes.warp].cohorts) {
    if ((cohort.mask & lanes.mask) != 0) clock.join(cohort.clock);
  }
  publish(lanes, clock.seen);
}

void Order::consume(Lanes lanes, Clock& clock) {
  for (const Cohort& cohort : warps_[lanes.warp].cohorts) {
    if ((cohort.mask & lanes.mask) == 0) continue;
    clock.consumed.join(cohort.clock.seen);
    clock.consumed.join(cohort.clock.consumed);
  }
  if (lanes.mask != 0) publish(lanes, clock.consumed);
}

void Order::acquire(Lanes lanes, const Clock& clock) {
  update(lanes, [&](Clock& own) { own.join(clock); });
}

void Order::sync_warp(Lanes lanes) {
  std::vector<Cohort>& cohorts = warps_[lanes.warp].cohorts;
  if (cohorts.size() == 1 && lanes.mask == kAllLanes) return publish(lanes, cohorts[0].clock.seen);
  scratch_.clear();
  release(lanes, scratch_);
  acquire(lanes, scratch_);
}

void Order::offer(const MemoryEffects& write, Lanes lanes, Scope distance, Clock& clock) {
  if (write.releases && write.scope >= distance) return release(lanes, clock);
  Times ready;
  for (const Cohort& cohort : warps_[lanes.warp].cohorts) {
    if ((cohort.mask & lanes.mask) != 0) ready.join(cohort.clock.flushed.of(distance));
  }
  if (ready.is_empty()) return;
  // Lanes that fenced together still do not know each other's deeds.
  scratch_.clear();
  release(lanes, scratch_);
  ready.limit_to(scratch_.seen);
  clock.seen.join(ready);
  clock.fenced.join(scratch_.fenced);
}

void Order::observe(const MemoryEffects& read, Lanes lanes, Scope distance, const Clock& clock) {
  if (read.acquires && read.scope >= distance) return acquire(lanes, clock);
  update(lanes, [&](Clock& own) {
    own.observed.of(distance).join(clock.seen);
    (read.acquires ? own.consumed : own.observed.of(distance)).join(clock.consumed);
    own.fenced.join(clock.fenced);
  });
}

void Order::perform(const MemoryEffects& effects, Lanes lanes, u32 groups) {
  using enum MemoryEffects::Act;
  if (lanes.mask == 0) return;
  switch (effects.act) {
    case None: return;
    case Fence: return fence(effects, lanes);
    case InitializationFence: return fence_initializations(lanes);
    case ProxyFence:
    case MapRelease: return fence_proxy(effects, lanes);
    case MapAcquire:
      return update(lanes, [](Clock& own) { own.fenced.maps.join(own.fenced.released_maps); });
    case Exchange: return pool_knowledge(lanes);
    case GridWait:
      return update(lanes, [&](Clock& own) { own.seen.join(Abroad::all_before(first_of_grid_)); });
    case Commit:
    case Wait:
    case CommitAndWait:
      for (const Queue queue : {effects.reads_in, effects.writes_in}) {
        if (queue == Queue::None) continue;
        if (effects.act != Wait) commit(queue, lanes);
        if (effects.act != Commit) wait(queue, lanes, groups);
      }
  }
}

/// What a fence flushes, and what a relaxed read observes, passes through barriers. PTX asks for
/// the fence and the flag in one thread, but CUDA code has them in two, and a GPU allows it.
void Order::fence(const MemoryEffects& effects, Lanes lanes) {
  scratch_.clear();
  publish(lanes, scratch_.seen);
  update(lanes, [&](Clock& own) {
    for (const Scope scope : kScopes) {
      if (effects.acquires && scope <= effects.scope) own.seen.join(own.observed.of(scope));
    }
    for (const Scope scope : kScopes) {
      if (!effects.releases || scope > effects.scope) continue;
      own.flushed.of(scope).join(own.seen);
      own.flushed.of(scope).join(scratch_.seen);
    }
  });
}

/// Cooperative groups have one lane acquire, and tell the others by a shuffle.
void Order::pool_knowledge(Lanes lanes) {
  if (seen_by_all(lanes) != nullptr) return;
  scratch_.clear();
  for (const Cohort& cohort : warps_[lanes.warp].cohorts) {
    if ((cohort.mask & lanes.mask) != 0) scratch_.join(cohort.clock);
  }
  acquire(lanes, scratch_);
}

void Order::fence_initializations(Lanes lanes) {
  Times initialized;
  publish(Queue::Initializations, lanes, initialized);
  update(lanes, [&](Clock& own) {
    Times known = initialized;
    for (Agent agent = threads_; agent < threads_ + owners_.size(); ++agent) {
      if (owners_[agent - threads_].queue == Queue::Initializations && own.seen[agent] != 0)
        known.raise(agent, own.seen[agent]);
    }
    for (const Scope scope : {Scope::Block, Scope::Cluster}) own.flushed.of(scope).join(known);
  });
}

void Order::fence_proxy(const MemoryEffects& effects, Lanes lanes) {
  scratch_.clear();
  publish(lanes, scratch_.seen);
  update(lanes, [&](Clock& own) {
    const auto cover = [&](Times& fenced) {
      fenced.join(own.seen);
      fenced.join(scratch_.seen);
    };
    if (effects.fences_shared) cover(own.fenced.shared);
    if (effects.fences_global) cover(own.fenced.global);
    if (effects.act == MemoryEffects::Act::MapRelease) cover(own.fenced.released_maps);
  });
}

Agent Order::add_agents(u32 count, Owner owner) {
  const auto first = static_cast<Agent>(threads_ + owners_.size());
  owners_.insert(owners_.end(), count, owner);
  return first;
}

Order::Reporting& Order::reporting_to(u32 block, u32 offset) {
  const auto [found, is_new] = mbarriers_.try_emplace({block, offset});
  if (is_new) found->second.agent = add_agents(1, {});
  ++found->second.time;
  return found->second;
}

Deed Order::issue(Queue queue, Lanes lanes) {
  const u32 warp = lanes.warp;
  if (queue == Queue::None) return now(warp);
  Groups& leader = queue_of(queue, queue == Queue::Mmas ? warp - warp % kWarpgroupWarps : warp);
  if (!leader.first_agent)
    leader.first_agent = add_agents(is_per_lane(queue) ? kWarpLanes : 1, {queue, warp});
  Groups& groups = queue_of(queue, warp);
  groups.is_used = leader.is_used = true;
  groups.first_agent = leader.first_agent;
  ++groups.issued;
  for (const u32 lane : EachLane{queue == Queue::Initializations ? lanes.mask : 0})
    groups.finished[lane] = groups.issued;
  return {*groups.first_agent, groups.issued, is_per_lane(queue)};
}

void Order::commit(Queue queue, Lanes lanes) {
  Groups& groups = queue_of(queue, lanes.warp);
  groups.is_used = true;
  for (const u32 lane : EachLane{lanes.mask}) {
    std::vector<Time>& times = groups.committed[lane];
    if (std::ssize(times) == 2 * kGroupsRemembered)
      times.erase(times.begin(), times.begin() + kGroupsRemembered);
    times.push_back(groups.issued);
  }
}

void Order::wait(Queue queue, Lanes lanes, u32 groups) {
  Groups& own = queue_of(queue, lanes.warp);
  for (const u32 lane : EachLane{lanes.mask}) {
    std::vector<Time>& times = own.committed[lane];
    if (times.size() <= groups) continue;
    const auto pending = times.end() - groups;
    own.finished[lane] = pending[-1];
    times.erase(times.begin(), pending);
  }
}

void Order::release_issued(Queue queue, Lanes lanes, Clock& clock) {
  const Groups& groups = queue_of(queue, lanes.warp);
  if (!groups.first_agent) return;
  for (const u32 lane : EachLane{is_per_lane(queue) ? lanes.mask : 1})
    clock.seen.raise(*groups.first_agent + lane, groups.issued);
}

}  // namespace ptxgen::validator
