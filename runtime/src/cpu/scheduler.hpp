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
  Scheduler(Block& block, u32 first_thread, u32 threads);

  void restart();
  /// Runs until every lane has exited, waits or has yielded. False if none could run at all.
  bool run();
  bool is_done() const { return paths_.empty(); }
  /// Tells the lanes that wait at an mbarrier that the wait has failed. False if there are none.
  bool time_out();

  /// Adds a note for each path, saying what it waits for.
  void describe_waits(std::vector<Fault::Note>& notes);
  /// Throws a fault at the first path.
  [[noreturn]] void fail(const Fault& fault) const;

 private:
  enum class State : std::uint8_t { Ready, Yielded, AwaitsWarp, AwaitsBarrier, AwaitsEvent };

  struct Path {
    u32 pc = 0;
    LaneMask lanes;
    State state = State::Ready;
    u32 barrier = 0;
    u64 phase = 0;  ///< of that barrier, or the cluster's count of events
  };

  void add(const Path& path);
  /// Takes out each path for which `is_due` holds, and hands it to `resume`.
  template <class IsDue, class Resume>
  bool resume_each(IsDue is_due, Resume resume);
  /// Runs lanes from `pc` until they split, wait, or reach `stop`.
  template <bool IsWatched>
  void follow(u32 pc, LaneMask lanes, u32 stop);
  /// Counts one turn of a loop, and says whether the lanes should now let others run.
  bool must_yield(const Step& step, LaneMask lanes);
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
  void act_together(const Step& step, LaneMask lanes);
  Path arrive_at_barrier(const Step& step, unsigned lane, LaneMask present);
  /// Brings all the live lanes to one barrier, for which none has another to wait for.
  void arrive_together(u32 pc);
  void leave_barrier(const Path& path);

  Group group_;
  const Step* steps_;
  u64 max_steps_;
  std::vector<Path> paths_;
  std::vector<Party> parties_;
};

}  // namespace ptxgen::cpu
