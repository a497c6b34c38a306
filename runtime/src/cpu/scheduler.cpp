#include "cpu/scheduler.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

namespace ptxgen::cpu {

void Scheduler::restart() {
  group_.restart();
  paths_.assign(1, {.lanes = group_.live()});
}

void Scheduler::add(const Path& path) {
  if (!path.lanes) return;
  for (Path& other : paths_) {
    if (other.pc == path.pc && other.state == path.state && other.barrier == path.barrier &&
        other.phase == path.phase) {
      other.lanes |= path.lanes;
      return;
    }
  }
  paths_.push_back(path);
}

bool Scheduler::run() {
  const auto can_resume = [this](const Path& path) {
    return path.state == State::Yielded ||
           (path.state == State::AwaitsBarrier && barriers_->phase(path.barrier) != path.phase);
  };
  for (auto path = paths_.begin();
       (path = std::find_if(paths_.begin(), paths_.end(), can_resume)) != paths_.end();) {
    const Path resumed{path->pc + (path->state == State::AwaitsBarrier ? 1 : 0), path->lanes};
    paths_.erase(path);
    add(resumed);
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
    const Path path = *lowest;
    paths_.erase(lowest);
    follow(path.pc, path.lanes, stop);
  }
}

void Scheduler::follow(u32 pc, LaneMask lanes, u32 stop) {
  using Flow = Step::Flow;
  while (pc < stop) {
    const Step& step = steps_[pc];
    const LaneMask active = step.guard ? lanes & group_.predicate(step.guard) : lanes;
    if (!active) {
      ++pc;
    } else if (step.flow == Flow::Straight) {
      step.action(step, group_, active);
      ++pc;
    } else if (step.flow == Flow::Branch) {
      const bool yields = step.number <= pc && !group_.take_turn();
      if (yields) group_.refuel();
      if (active == lanes && !yields) {
        pc = step.number;
        continue;
      }
      add({step.number, active, yields ? State::Yielded : State::Ready});
      return add({pc + 1, lanes - active});
    } else if (has_everyone(step, active)) {
      const Party party{&step, active};
      step.flow == Flow::Members ? step.exchange({&party, 1}, group_)
                                 : step.action(step, group_, active);
      ++pc;
    } else {
      add({pc + 1, lanes - active});
      step.flow == Flow::Exit ? retire(active) : add({pc, active, State::AwaitsWarp});
      return hold_meetings();
    }
  }
  add({pc, lanes});
}

void Scheduler::retire(LaneMask lanes) {
  group_.retire(lanes);
  for (unsigned warp = 0; warp < kWarps; ++warp) {
    if (lanes.warp(warp) != 0 && group_.live().warp(warp) == 0) barriers_->retire_warp();
  }
}

bool Scheduler::has_everyone(const Step& step, LaneMask lanes) const {
  const bool invites_all = step.flow == Step::Flow::Members && step.members.uniform &&
                           group_.get(step.members, 0) == ~u32{0};
  if (!invites_all && step.flow != Step::Flow::WholeWarp) return false;
  for (unsigned warp = 0; warp < kWarps; ++warp) {
    const u32 needed = invites_all ? group_.live().warp(warp) : ~u32{0};
    if (lanes.warp(warp) != 0 && lanes.warp(warp) != needed) return false;
  }
  return true;
}

std::string Scheduler::describe_waits() const {
  std::string text;
  for (const Path& path : paths_) {
    int threads = 0;
    for (unsigned warp = 0; warp < kWarps; ++warp) threads += std::popcount(path.lanes.warp(warp));
    const ir::Instruction& instruction = *steps_[path.pc].instruction;
    text += fmt::format("\n  {}{} at line {} ({}) for {}", group_.name_of(path.lanes.lowest()),
                        threads > 1 ? fmt::format(" and {} more wait", threads - 1) : " waits",
                        instruction.origin.line, instruction.mnemonic(),
                        path.state == State::AwaitsBarrier ? fmt::format("barrier {}", path.barrier)
                                                           : "other lanes of the warp");
  }
  return text;
}

void Scheduler::fail_in_deadlock(const std::string& waits) const {
  const Path& path = paths_.front();
  group_.fault(steps_[path.pc], path.lanes.lowest(),
               "deadlock, since no thread of the block can go on:" + waits);
}

}  // namespace ptxgen::cpu
