#pragma once

#include <vector>

#include "cpu/group.hpp"

namespace ptxgen::cpu {

/// Runs one group's threads, however they diverge.
///
/// The lanes that stand at one step form a path. The lowest path runs first and paths that meet
/// merge, so structured code reconverges. A path that loops for long yields, so that a lane which
/// spins cannot starve the one that it waits for.
class Scheduler {
 public:
  enum class State : std::uint8_t { Ready, Yielded, AwaitsWarp, AwaitsBarrier, AwaitsEvent };

  struct Path {
    u32 pc = 0;
    LaneMask lanes;
    State state = State::Ready;
    u32 barrier = 0;
    u64 phase = 0;  ///< of that barrier, or the cluster's count of events

    void wake() {
      state = State::Ready;
      barrier = 0;
      phase = 0;
    }
  };

  Scheduler(Block& block, u32 first_thread, u32 threads);

  void restart();
  /// Runs until every lane has exited, waits or has yielded. False if none could run at all.
  bool run();
  const Group& group() const { return group_; }
  std::span<const Path> paths() const { return paths_; }
  bool is_done() const { return paths_.empty(); }
  /// Tells the lanes that wait at an mbarrier that the wait has failed. False if there are none.
  bool time_out();

  /// Adds a note for each path, saying what it waits for.
  void describe_waits(std::vector<Fault::Note>& notes);
  /// Throws a fault at the first path.
  [[noreturn]] void fail(const Fault& fault) const;

 private:
  /// Inline, and by members, since a copy of a path that was just written would stall.
  [[gnu::always_inline]] void add(const Path& path) {
    if (!path.lanes) return;
    auto twin = paths_.begin();
    while (twin != paths_.end() && (twin->pc != path.pc || twin->state != path.state ||
                                    twin->barrier != path.barrier || twin->phase != path.phase))
      ++twin;
    if (twin != paths_.end()) return twin->lanes |= path.lanes;
    Path& fresh = paths_.emplace_back();
    fresh.pc = path.pc;
    fresh.lanes = path.lanes;
    fresh.state = path.state;
    fresh.barrier = path.barrier;
    fresh.phase = path.phase;
  }
  /// Runs lanes from `pc` until they split, wait, or reach `stop`.
  template <bool IsWatched>
  void follow(u32 pc, LaneMask lanes, u32 stop);
  /// Counts one turn of a loop, and says whether the lanes should now let others run.
  bool must_yield(const Step& step, LaneMask lanes);
  /// Whether that is sure to say no, anywhere in a trace.
  bool can_turn_unchecked() const {
    return group_.has_spare_turn() && group_.steps() + Translator::kMostSteps <= max_steps_;
  }
  void look_for_interruption();
  void jump(const Step& step, LaneMask lanes);
  void retire(LaneMask lanes);
  /// Whether a step that needs other lanes of their warps can run at once with these.
  bool has_everyone(const Step& step, LaneMask lanes) const;
  std::string describe_wait(const Path& path);

  // meetings.cpp
  void hold_meetings();
  /// Holds the meeting that a waiting lane has come to, if all are there. Returns those who are.
  LaneMask try_meeting(const Step& step, unsigned lane);
  /// A lane's member mask, or its barrier.
  u32 invitation_of(const Step& step, unsigned lane) const;
  /// Runs a step that needs its members, or the whole warp, once they are there.
  void act_together(std::span<const Party> parties);
  Path arrive_at_barrier(const Step& step, unsigned lane, LaneMask present);
  /// Brings all the live lanes to a plain barrier. True if that opens it.
  bool arrive_together(u32 pc);
  void leave_barrier(Path& path);

  Group group_;
  const Step* steps_;
  u64 max_steps_;
  u64 next_look_ = 0;  ///< the count of steps after which must_yield() looks for a reason to stop
  std::vector<Path> paths_;
  std::vector<Party> parties_;
};

}  // namespace ptxgen::cpu
