#pragma once

#include <vector>

#include "cpu/barriers.hpp"
#include "cpu/group.hpp"

namespace ptxgen::cpu {

/// Runs one group's threads, however they diverge.
///
/// The lanes that stand at one step form a path. The lowest path runs first and paths that meet
/// merge, so structured code reconverges. A path that loops for long yields, so that a lane which
/// spins cannot starve the one that it waits for.
class Scheduler {
 public:
  Scheduler(const Surroundings& surroundings, Barriers& barriers, u32 first_thread, u32 threads)
      : group_(surroundings, first_thread, threads),
        barriers_(&barriers),
        steps_(surroundings.code.steps.data()) {}

  void restart();
  /// Runs until every lane has exited, waits or has yielded. False if none could run at all.
  bool run();
  bool is_done() const { return paths_.empty(); }

  /// A line for each path, saying what it waits for.
  std::string describe_waits() const;
  [[noreturn]] void fail_in_deadlock(const std::string& waits) const;

 private:
  enum class State : std::uint8_t { Ready, Yielded, AwaitsWarp, AwaitsBarrier };

  struct Path {
    u32 pc = 0;
    LaneMask lanes;
    State state = State::Ready;
    u32 barrier = 0;
    u64 phase = 0;
  };

  void add(const Path& path);
  /// Runs lanes from `pc` until they split, wait, or reach `stop`.
  void follow(u32 pc, LaneMask lanes, u32 stop);
  void retire(LaneMask lanes);
  /// Whether a step that needs other lanes of their warps can run at once with these.
  bool has_everyone(const Step& step, LaneMask lanes) const;

  // meetings.cpp
  void hold_meetings();
  /// Holds the meeting that a waiting lane has come to, if all are there. Returns those who are.
  LaneMask try_meeting(const Step& step, unsigned lane);
  /// A lane's member mask, or its barrier.
  u32 invitation_of(const Step& step, unsigned lane) const;
  Path arrive_at_barrier(const Step& step, unsigned lane);

  Group group_;
  Barriers* barriers_;
  const Step* steps_;
  std::vector<Path> paths_;
  std::vector<Party> parties_;
};

}  // namespace ptxgen::cpu
