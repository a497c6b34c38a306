#pragma once

#include <memory>
#include <random>

#include "cpu/inspect/inquiry.hpp"
#include "cpu/scheduler.hpp"
#include "cpu/spin.hpp"

namespace ptxgen::cpu {

/// The means of running one cluster at a time: its memory, its barriers and its groups.
class ClusterRunner {
 public:
  enum class Outcome : std::uint8_t {
    Done,
    Busy,
    Spinning,  ///< perhaps for a block that has not begun
  };

  /// With an inquiry, it sanitizes.
  ClusterRunner(const Job& job, Inquiry* inquiry, Interruption& interruption,
                std::function<std::optional<u64>()> cancel_another);
  ~ClusterRunner();
  ClusterRunner(const ClusterRunner&) = delete;
  ClusterRunner& operator=(const ClusterRunner&) = delete;

  /// Turns to the cluster of a given rank in the grid. The onlooker may be empty.
  void start(u64 rank, Onlooker onlooker);
  /// Runs for a short while, on any host thread and with that thread's profiler, if it has one.
  /// Throws KernelFault, or the cause of an interruption.
  Outcome advance(Profiler* profiler);
  /// The same for up to so many rounds, while no other cluster runs. Nothing if it does more
  /// than poll.
  std::optional<Spin> find_spin(Profiler* profiler, u64 rounds);

 private:
  /// Gives each group a turn. False if none could run.
  bool run_round();
  /// A read of unwritten memory may be half of a race, which is the more useful finding. Runs the
  /// other warps on for a while, so that the race may show.
  void look_for_writer(const Scheduler& reader, int line);
  bool time_out();
  [[noreturn]] void fail_in_deadlock();

  const Job& job_;
  Dim3 clusters_;
  std::vector<std::byte> parameters_;
  std::vector<HostBytes> shared_;
  Cluster cluster_;
  std::unique_ptr<Sanitizer> sanitizer_;
  std::vector<Scheduler> groups_;
  std::vector<Scheduler*> unfinished_;
  std::minstd_rand random_;
  /// How often in a row the waits at mbarriers have failed with nothing else happening.
  u32 vain_waits_ = 0;
  u64 activity_ = 0;
};

}  // namespace ptxgen::cpu
