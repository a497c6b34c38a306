#include "cpu/scheduler.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "cpu/inspect/profiler.hpp"
#include "cpu/inspect/sanitizer.hpp"
#include "cpu/steps/mbarriers.hpp"
#include "cpu/steps/mma_run.hpp"

namespace ptxgen::cpu {
namespace {

using Flow = Step::Flow;

/// Few enough that even `wgmma` under the sanitizer runs them in a fraction of a second.
constexpr u64 kStepsBetweenLooks = 4096;

bool is_mbarrier_wait(const Step& step) {
  return step.operation.op == isa::Op::MbarrierTestWait ||
         step.operation.op == isa::Op::MbarrierTryWait;
}

/// Whether lanes that have not diverged go straight on to the next step, with nothing in flight.
bool runs_on(const Step& step) {
  return step.flow == Flow::Straight || step.flow == Flow::Members ||
         (step.flow == Flow::WholeWarp && step.operation.op != isa::Op::Wgmma);
}

template <bool IsWatched>
bool can_begin_trace(const Step& step) {
  return IsWatched ? step.is_arithmetic : !step.is_implicit && runs_on(step);
}

}  // namespace

Scheduler::Scheduler(Block& block, u32 first_thread, u32 threads)
    : group_(block, first_thread, threads),
      steps_(block.job.code.steps.data()),
      max_steps_(block.job.launch.inspection.max_steps) {
  if (max_steps_ == 0) max_steps_ = std::numeric_limits<u64>::max();
}

void Scheduler::restart() {
  group_.restart();
  next_look_ = std::min(max_steps_, kStepsBetweenLooks);
  paths_.assign(1, {group_.code().first_step, group_.live()});
}

bool Scheduler::time_out() {
  bool has_any = false;
  for (Path& path : paths_) {
    if (path.state != State::AwaitsEvent || !is_mbarrier_wait(steps_[path.pc])) continue;
    group_.set_predicate(steps_[path.pc].out[0], path.lanes, {});
    ++path.pc;
    path.wake();
    has_any = true;
  }
  return has_any;
}

bool Scheduler::run() {
  const Cluster& cluster = group_.cluster();
  for (Path& path : paths_) {
    if (path.state == State::Yielded ||
        (path.state == State::AwaitsEvent && cluster.events != path.phase)) {
      path.wake();
    } else if (path.state == State::AwaitsBarrier &&
               group_.block().barriers.phase(path.barrier) != path.phase) {
      leave_barrier(path);
    }
  }

  group_.refuel();
  for (bool has_run = false;; has_run = true) {
    auto lowest = paths_.end();
    u32 stop = std::numeric_limits<u32>::max();
    for (auto path = paths_.begin(); path != paths_.end(); ++path) {
      if (path->state != State::Ready) continue;
      if (lowest != paths_.end()) stop = std::min(stop, std::max(path->pc, lowest->pc));
      if (lowest == paths_.end() || path->pc < lowest->pc) lowest = path;
    }
    if (lowest == paths_.end()) return has_run;
    const u32 pc = lowest->pc;
    const LaneMask lanes = lowest->lanes;
    paths_.erase(lowest);
    cluster.is_watched() ? follow<true>(pc, lanes, stop) : follow<false>(pc, lanes, stop);
  }
}

template <bool IsWatched>
void Scheduler::follow(u32 pc, LaneMask lanes, u32 stop) {
  Profiler* const profiler = group_.cluster().profiler;
  Sanitizer* const sanitizer = group_.sanitizer();
  Translator* const translator = group_.code().translator.get();
  const auto may_skip_steps = [&] {
    return !IsWatched ||
           (profiler == nullptr && (sanitizer == nullptr || sanitizer->is_at_ease(group_)));
  };
  // Once no translation suits, none is sought until a step that would have ended it.
  bool is_at_site = true;
  while (pc < stop) {
    const Step& step = steps_[pc];
    if (is_at_site && translator != nullptr && can_begin_trace<IsWatched>(step) &&
        may_skip_steps() && translator->run(group_, pc, lanes, stop, can_turn_unchecked())) {
      if (group_.steps() > next_look_) look_for_interruption();
      continue;
    }
    is_at_site = IsWatched ? !step.is_arithmetic : step.is_implicit || !runs_on(step);
    if (step.mma_run && may_skip_steps() && step.mma_run->take(group_, lanes)) {
      group_.count_steps(step.mma_run->steps());
      pc += step.mma_run->steps();
      continue;
    }
    const LaneMask active = step.guard ? lanes & group_.predicate(step.guard) : lanes;
    group_.count_steps(1);
    // A wait counts once it is over, however often it is attempted.
    if (IsWatched && profiler != nullptr && step.flow != Flow::Waits)
      profiler->count(step, lanes, active);
    if (IsWatched && sanitizer != nullptr) sanitizer->check_registers(step, group_, lanes, active);

    if (!active) {
      ++pc;
    } else if (step.flow == Flow::Straight) {
      step.action(step, group_, active);
      ++pc;
    } else if (step.flow == Flow::Branch) {
      if (IsWatched && profiler != nullptr) profiler->count_branch(step, active, lanes - active);
      const bool yields = step.number <= pc && must_yield(step, active);
      if (active == lanes && !yields) {
        pc = step.number;
        continue;
      }
      if (step.number > pc) {
        // The lanes that stay are now the lowest.
        add({step.number, active});
        stop = std::min(stop, step.number);
        lanes -= active;
        ++pc;
        continue;
      }
      add({step.number, active, yields ? State::Yielded : State::Ready});
      return add({pc + 1, lanes - active});
    } else if (step.flow == Flow::Jump) {
      add({pc + 1, lanes - active});
      return jump(step, active);
    } else if (step.flow == Flow::Waits) {
      const LaneMask waiting = active - step.attempt(step, group_, active);
      if (IsWatched && profiler != nullptr)
        profiler->count(step, lanes - waiting, active - waiting);
      if (waiting) {
        add({pc, waiting, State::AwaitsEvent, 0, group_.cluster().events});
        return add({pc + 1, lanes - waiting});
      }
      ++pc;
    } else if (step.flow == Flow::Exit && active == group_.live()) {
      return retire(active);
    } else if (step.flow != Flow::Barrier && has_everyone(step, active)) {
      const Party party{&step, active};
      act_together({&party, 1});
      ++pc;
    } else if (!IsWatched && active == group_.live() && step.is_plain_barrier) {
      if (!arrive_together(pc)) return;
      ++pc;
    } else {
      add({pc + 1, lanes - active});
      step.flow == Flow::Exit ? retire(active) : add({pc, active, State::AwaitsWarp});
      return hold_meetings();
    }
  }
  add({pc, lanes});
}

void Scheduler::look_for_interruption() {
  group_.cluster().interruption.heed();
  next_look_ = std::min(max_steps_, group_.steps() + kStepsBetweenLooks);
}

bool Scheduler::must_yield(const Step& step, LaneMask lanes) {
  if (group_.steps() > next_look_) {
    if (group_.steps() > max_steps_ && step.instruction != nullptr) {
      group_.fault(step, lanes.lowest(),
                   {rule::kStepLimit,
                    fmt::format("it is still running after the limit of {} steps", max_steps_)});
    }
    look_for_interruption();
  }
  if (group_.take_turn()) return false;
  group_.refuel();
  return true;
}

void Scheduler::jump(const Step& step, LaneMask lanes) {
  const State state = must_yield(step, lanes) ? State::Yielded : State::Ready;
  PerLane<u32> targets;
  step.jump(step, group_, lanes, targets);
  if (Sanitizer* sanitizer = group_.sanitizer()) sanitizer->finish_jump(group_);
  if (Profiler* profiler = group_.cluster().profiler) profiler->count_jump(step, lanes, targets);
  while (lanes) {
    Path path{targets[lanes.lowest()], {}, state};
    for (const unsigned lane : lanes) {
      if (targets[lane] == path.pc) path.lanes |= LaneMask::only(lane);
    }
    add(path);
    lanes -= path.lanes;
  }
}

void Scheduler::retire(LaneMask lanes) {
  if (Sanitizer* sanitizer = group_.sanitizer())
    sanitizer->guests().note_exit(group_.share_of(lanes));
  group_.retire(lanes);
  group_.block().live_threads -= lanes.is_dense() ? lanes.width() : lanes.count();
  // Nobody is left to wait at a barrier of a block whose last threads exit.
  const bool is_awaited = group_.block().live_threads != 0 || group_.code().has_cluster_barrier;
  for (unsigned warp = 0; warp < kWarps && is_awaited; ++warp) {
    if (lanes.warp(warp) == 0) continue;
    group_.block().barriers.retire(group_.share_of(lanes, warp), group_.live().warp(warp) == 0);
    if (group_.code().has_cluster_barrier)
      group_.cluster().barrier.retire(group_.share_of(lanes, warp));
  }
  ++group_.cluster().events;
}

bool Scheduler::has_everyone(const Step& step, LaneMask lanes) const {
  const bool invites_all =
      step.flow == Flow::Members && step.members.uniform && group_.get(step.members, 0) == ~u32{0};
  if (!invites_all && step.flow != Flow::WholeWarp) return false;
  for (unsigned warp = 0; warp < kWarps; ++warp) {
    const u32 needed = invites_all ? group_.live().warp(warp) : ~u32{0};
    if (lanes.warp(warp) != 0 && lanes.warp(warp) != needed) return false;
  }
  return true;
}

std::string Scheduler::describe_wait(const Path& path) {
  const Step& step = steps_[path.pc];
  if (path.state == State::AwaitsWarp) return "other lanes of the warp";
  if (path.state == State::AwaitsBarrier) {
    const validator::Barriers& barriers = group_.block().barriers;
    return fmt::format("barrier {}, which has {} of its {} warps", path.barrier,
                       barriers.arrived_warps(path.barrier), barriers.expected_warps(path.barrier));
  }
  if (is_mbarrier_wait(step)) return describe_mbarrier(step, group_, path.lanes.lowest());
  if (step.operation.op == isa::Op::WgmmaWait) return "the other warps of the warpgroup";
  return fmt::format("the cluster's barrier, which lacks {} threads",
                     group_.cluster().barrier.missing_threads());
}

void Scheduler::describe_waits(std::vector<Fault::Note>& notes) {
  for (const Path& path : paths_) {
    const unsigned others = path.lanes.count() - 1;
    const std::string block = group_.job().cluster_blocks() > 1
                                  ? " of block " + text_of(group_.block().placement.block)
                                  : "";
    notes.push_back({fmt::format("{}{} {} for {}", group_.name_of(path.lanes.lowest()), block,
                                 others > 0 ? fmt::format("and {} more wait", others) : "waits",
                                 describe_wait(path)),
                     &steps_[path.pc]});
  }
}

void Scheduler::fail(const Fault& fault) const {
  const Path& path = paths_.front();
  group_.fault(steps_[path.pc], path.lanes.lowest(), fault);
}

}  // namespace ptxgen::cpu
