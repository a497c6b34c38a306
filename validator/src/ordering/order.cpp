#include "ordering/order.hpp"

namespace ptxgen::validator {
namespace {

constexpr u32 kWarpgroupWarps = 4;
/// A wait can leave only so many groups pending, so older ones need not be told apart.
constexpr std::ptrdiff_t kGroupsRemembered = 256;

}  // namespace

Order::Order(u32 warps) : threads_(warps * kWarpLanes), warps_(warps) {}

void Order::restart() {
  owners_.clear();
  for (Warp& warp : warps_) {
    warp.now = 1;
    warp.cohorts.resize(1);
    warp.cohorts[0].mask = kAllLanes;
    warp.cohorts[0].clock.clear();
    warp.cohort_of = {};
    for (Groups& groups : warp.queues) {
      groups.first_agent.reset();
      groups.issued = 0;
      groups.finished = {};
      for (std::vector<Time>& times : groups.committed) times.clear();
    }
  }
}

bool Order::has_awaited(Agent agent, Time time, u32 thread) const {
  const std::optional<Queue> queue = owners_[agent - threads_].queue;
  if (!queue) return false;
  const Groups& own = queue_of(*queue, thread / kWarpLanes);
  const u32 lane = thread % kWarpLanes;
  return own.first_agent == agent - (queue == Queue::Products ? 0 : lane) &&
         own.finished[lane] >= time;
}

bool Order::lacks_wait(Agent agent, Time time, u32 thread) const {
  if (!is_asynchronous(agent)) return false;
  const Owner& owner = owners_[agent - threads_];
  if (!owner.queue) return true;
  const Groups& theirs = queue_of(*owner.queue, owner.warp);
  // If this thread has awaited its own counterpart, the owner's wait is merely yet to come.
  return theirs.finished[agent - theirs.first_agent.value_or(agent)] < time &&
         finished(*owner.queue, thread / kWarpLanes, thread % kWarpLanes) < time;
}

void Order::publish(Lanes lanes, Times& times) {
  Warp& warp = warps_[lanes.warp];
  const auto raise_each = [&](Agent first, const PerLane<Time>& values) {
    if (lanes.mask == kAllLanes) return times.raise(first, values.data(), kWarpLanes);
    for (const u32 lane : EachLane{lanes.mask}) times.raise(first + lane, values[lane]);
  };
  PerLane<Time> now;
  now.fill(warp.now++);
  raise_each(lanes.thread(0), now);
  for (const Queue queue : {Queue::Copies, Queue::BulkCopies, Queue::Products}) {
    const Groups& groups = queue_of(queue, lanes.warp);
    if (!groups.first_agent) continue;
    if (queue == Queue::Products) {
      times.raise(*groups.first_agent, groups.finished[lowest_lane(lanes.mask)]);
    } else {
      raise_each(*groups.first_agent, groups.finished);
    }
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

void Order::fence_proxy(Lanes lanes) {
  if (lanes.mask == 0) return;
  scratch_.clear();
  publish(lanes, scratch_.seen);
  update(lanes, [&](Clock& own) {
    own.fenced.join(own.seen);
    own.fenced.join(scratch_.seen);
  });
}

Agent Order::add_agents(u32 count, Owner owner) {
  const auto first = static_cast<Agent>(threads_ + owners_.size());
  owners_.insert(owners_.end(), count, owner);
  return first;
}

Deed Order::issue(Queue queue, u32 warp) {
  const bool is_per_lane = queue != Queue::Products;
  std::optional<Agent>& first =
      queue_of(queue, is_per_lane ? warp : warp - warp % kWarpgroupWarps).first_agent;
  if (!first) first = add_agents(is_per_lane ? kWarpLanes : 1, {queue, warp});
  Groups& groups = queue_of(queue, warp);
  groups.first_agent = first;
  return {*first, ++groups.issued, is_per_lane};
}

void Order::commit(Queue queue, Lanes lanes) {
  Groups& groups = queue_of(queue, lanes.warp);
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

void Order::release_copies(Lanes lanes, Clock& clock) {
  const Groups& groups = queue_of(Queue::Copies, lanes.warp);
  if (!groups.first_agent) return;
  for (const u32 lane : EachLane{lanes.mask})
    clock.seen.raise(*groups.first_agent + lane, groups.issued);
}

}  // namespace ptxgen::validator
