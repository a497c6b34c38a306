// Threads that exit while others wait at a barrier: which left early, and which went round it.
//
// Compilers merge an early exit's store with the kernel's last, after which the two look alike. So
// they are told apart by whether the thread had a part in what the barrier orders.
#include <algorithm>

#include "simulation/machine.hpp"

namespace ptxgen::validator {

void Machine::note_fork(Warp& warp, u32 pc, u32 lanes) {
  const Step& step = steps_[pc];
  const Operand& condition = step.guard ? step.guard : step.in[0];
  const bool is_own = setting_.slice.dependences[condition.node].on_own_data &&
                      (value(warp, condition.reg).taints.of(lanes) & kData) != 0;
  for (const u32 lane : EachLane{lanes}) warp.trails[lane].own_fork = is_own ? pc : kNone;
  if (is_own) own_forks_.insert(pc);
}

/// A read of what is unwritten or stale may lack the store of a thread that skipped a barrier.
void Machine::note_access(u32 pc, const Access& access, Taint taint, u32 unwritten_lanes) {
  Warp& warp = warps_[access.lanes.warp];
  Block& block = blocks_[warp.rank];
  const bool may_lack_a_store = access.manner.kind == AccessKind::Read && block.skip &&
                                sees_all_writes_ && (taint & kMadeUp) == 0;
  for (const u32 lane : EachLane{access.lanes.mask}) {
    const u32 offset = access.offsets[lane];
    warp.trails[lane].shared_access = pc;
    if (access.manner.kind == AccessKind::Write) {
      warp.trails[lane].has_stored = true;
      warp.last_stores[lane] = {pc, offset};
      if (!block.abandoned.empty()) block.abandoned.erase(offset);
    } else if (may_lack_a_store &&
               (has_lane(unwritten_lanes, lane) || block.abandoned.contains(offset))) {
      report_missed_store(*block.skip, {pc, access.lanes.thread(lane)}, offset);
    }
  }
}

void Machine::note_exit(Warp& warp, u32 lane) {
  Block& block = blocks_[warp.rank];
  const Trail& trail = warp.trails[lane];
  if (std::none_of(block.exits.begin(), block.exits.end(),
                   [&](const auto& each) { return each.first == trail; }))
    block.exits.emplace_back(trail, Lanes{warp.index}.thread(lane));
  if (const auto& store = warp.last_stores[lane]; store && !trail.has_stored &&
                                                  trail.barrier != kNone &&
                                                  facts_.flow.reaches(trail.barrier, store->first))
    block.abandoned.insert(store->second);
}

void Machine::check_skipped_barriers(u32 rank) {
  Block& block = blocks_[rank];
  for (u32 barrier = 0; barrier < Barriers::kCount; ++barrier) {
    const Block::Waiter& waiter = block.first_arrivals[barrier];
    if (waiter.where.step == kNone || waiter.phase != block.barriers.phase(barrier)) continue;
    for (const auto& [trail, thread] : block.exits) judge_exit(block, waiter, trail, thread);
  }
}

void Machine::judge_exit(Block& block, const Block::Waiter& waiter, const Trail& trail,
                         u32 thread) {
  const u32 barrier = waiter.where.step;
  const auto follows = [&](u32 step) {
    return step != kNone && facts_.flow.reaches(barrier, step);
  };
  const auto leads_here = [&](u32 step) {
    return step != kNone && facts_.flow.reaches(step, barrier);
  };
  const auto is_beyond = [&](u32 step) { return follows(step) && !leads_here(step); };
  for (const u32 step : {trail.shared_access, trail.test}) {
    if (is_beyond(step)) return report_skip({waiter.where, {step, thread}, false});
  }

  const bool is_by_own_data = trail.own_fork == barrier || leads_here(trail.own_fork);
  const bool carries_on = is_beyond(trail.store);
  if (!is_by_own_data && !carries_on) return;
  const Skip skip{
      waiter.where, {is_by_own_data ? trail.own_fork : trail.store, thread}, is_by_own_data};
  // A caller can promise that every thread passes a test of a length, but hardly one of its own
  // data.
  const bool has_left_its_loop = follows(trail.barrier);
  if (is_by_own_data &&
      (has_left_its_loop || trail.has_stored || (carries_on && waiter.has_stored)))
    return report_skip(skip);
  if (!block.skip) block.skip = skip;
  outcome_.has_skips = true;
}

}  // namespace ptxgen::validator
