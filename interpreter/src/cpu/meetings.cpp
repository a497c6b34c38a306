// The part of the scheduler that brings a warp's lanes together for a shuffle, a vote, a matrix
// instruction or a barrier.
#include <fmt/format.h>

#include "cpu/inspect/sanitizer.hpp"
#include "cpu/scheduler.hpp"

namespace ptxgen::cpu {
namespace {

using Flow = Step::Flow;
using isa::Mod;

/// Whether lanes at two steps can meet. Only `.aligned` instructions need them at the same step.
bool can_meet(const Step& a, const Step& b) {
  if (a.flow != b.flow) return false;
  if (a.flow == Flow::WholeWarp) return &a == &b;
  if (a.flow == Flow::Barrier) return a.has(Mod::Arrive) == b.has(Mod::Arrive);
  return a.instruction->form == b.instruction->form &&
         a.instruction->modifiers == b.instruction->modifiers;
}

/// The operand on which the lanes of a meeting agree, if there is one.
Slot agreed_operand(const Step& step) {
  return step.flow == Flow::Barrier ? step.in[0] : step.members;
}

}  // namespace

u32 Scheduler::invitation_of(const Step& step, unsigned lane) const {
  const Slot slot = agreed_operand(step);
  return slot ? static_cast<u32>(group_.get(slot, lane)) : 0;
}

void Scheduler::hold_meetings() {
  // A meeting only takes lanes out of waiting paths and adds other paths, so indices stay good.
  for (std::size_t i = 0; i < paths_.size(); ++i) {
    if (paths_[i].state != State::AwaitsWarp) continue;
    const Step& step = steps_[paths_[i].pc];
    for (LaneMask untried = paths_[i].lanes; untried;)
      untried -= try_meeting(step, untried.lowest());
  }
  std::erase_if(paths_, [](const Path& path) { return !path.lanes; });
}

LaneMask Scheduler::try_meeting(const Step& step, unsigned lane) {
  const unsigned warp = lane / kWarpLanes;
  const u32 invitation = invitation_of(step, lane);
  parties_.clear();
  LaneMask present;
  for (const Path& path : paths_) {
    const Step& other = steps_[path.pc];
    LaneMask lanes = path.lanes & LaneMask::of_warp(warp);
    if (path.state != State::AwaitsWarp || !lanes || !can_meet(step, other)) continue;
    if (agreed_operand(other).uniform) {
      if (invitation_of(other, 0) != invitation) continue;
    } else {
      for (const unsigned each : lanes) {
        if (invitation_of(other, each) != invitation) lanes -= LaneMask::only(each);
      }
    }
    if (lanes) parties_.push_back({&other, lanes});
    present |= lanes;
  }
  const LaneMask invited =
      LaneMask::of_warp(warp, step.flow == Flow::Members ? invitation : ~u32{0});
  if (const LaneMask strangers = present - invited) {
    group_.fault(step, strangers.lowest(),
                 fmt::format("its lane is not in the member mask 0x{:08x}", invitation));
  }
  if ((invited & group_.live()) - present) return present;

  Path after;
  if (step.flow == Flow::Barrier) {
    after = arrive_at_barrier(step, lane, present);
  } else if (step.flow == Flow::Members || present == invited) {
    act_together(parties_);
  } else {
    group_.fault(step, lane,
                 "this needs all 32 lanes of a warp, and some have exited or never began");
  }
  for (Path& path : paths_) path.lanes -= present;
  for (const Party& party : parties_) {
    after.pc = static_cast<u32>(party.step - steps_) + (after.state == State::Ready ? 1 : 0);
    after.lanes = party.lanes;
    add(after);
  }
  return present;
}

void Scheduler::act_together(std::span<const Party> parties) {
  const Step& step = *parties[0].step;
  Sanitizer* const sanitizer = group_.sanitizer();
  if (sanitizer != nullptr) sanitizer->check_meeting(parties, group_);
  if (step.flow == Flow::Members) return step.exchange(parties, group_);
  LaneMask lanes;
  for (const Party& party : parties) lanes |= party.lanes;
  step.action(step, group_, lanes);
  if (sanitizer != nullptr) sanitizer->finish_warp_access(step, group_);
}

Scheduler::Path Scheduler::arrive_at_barrier(const Step& step, unsigned lane, LaneMask present) {
  const u32 barrier = invitation_of(step, lane);
  if (barrier >= validator::Barriers::kCount)
    group_.fault(step, lane, fmt::format("barriers are numbered 0 to 15, not {}", barrier));
  const unsigned warp = lane / kWarpLanes;
  validator::Barriers::Arrival arrival{.lanes = group_.share_of(present, warp),
                                       .waits = !step.has(Mod::Arrive)};
  // The operands are the barrier, perhaps a count, and in a reduction a predicate.
  if (step.in.size() > 1 + step.out.size()) {
    const auto threads = static_cast<u32>(group_.get(step.in[1], lane));
    if (threads % kWarpLanes != 0)
      group_.fault(step, lane,
                   fmt::format("a barrier counts a multiple of 32 threads, not {}", threads));
    if (threads != 0) arrival.warps = threads / kWarpLanes;
  }
  for (const Party& party : parties_) {
    if (!party.step->out.empty())
      arrival.ayes |= (party.lanes & group_.predicate(party.step->in.back())).warp(warp);
  }
  if (Sanitizer* sanitizer = group_.sanitizer())
    sanitizer->check_barrier(parties_, group_, barrier, !arrival.warps);

  validator::Barriers& barriers = group_.block().barriers;
  const u64 phase = barriers.phase(barrier);
  barriers.arrive(barrier, arrival);
  ++group_.cluster().events;
  if (!arrival.waits) return {};
  return {.lanes = {}, .state = State::AwaitsBarrier, .barrier = barrier, .phase = phase};
}

bool Scheduler::arrive_together(u32 pc) {
  const auto barrier = static_cast<u32>(group_.get(steps_[pc].in[0], 0));
  u32 warps = 0;
  for (unsigned warp = 0; warp < kWarps; ++warp) warps += group_.live().warp(warp) != 0 ? 1U : 0U;
  validator::Barriers& barriers = group_.block().barriers;
  const u64 phase = barriers.phase(barrier);
  barriers.arrive_plainly(barrier, warps);
  ++group_.cluster().events;
  if (barriers.phase(barrier) != phase) return true;
  add({pc, group_.live(), State::AwaitsBarrier, barrier, phase});
  return false;
}

void Scheduler::leave_barrier(Path& path) {
  const Step& step = steps_[path.pc];
  if (!step.out.empty()) {
    const auto [threads, ayes] = group_.block().barriers.tally(path.barrier);
    const u32 result = step.has(Mod::Popc)  ? ayes
                       : step.has(Mod::And) ? ayes == threads
                                            : ayes != 0;
    for (const unsigned lane : path.lanes) group_.set(step.out[0], lane, result);
  }
  ++path.pc;
  path.wake();
}

}  // namespace ptxgen::cpu
