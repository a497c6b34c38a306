#pragma once

#include <atomic>
#include <chrono>

#include "cpu/residency.hpp"
#include "cpu/residents.hpp"

namespace ptxgen::cpu {

/// Decides whether a grid in which every resident cluster spins is in deadlock.
///
/// It is, if none can leave its loop and the host cannot write what they read. If the host can,
/// they may be waiting for it, and only an experiment tells: the clusters for which the card has no
/// room begin after all, and it is a deadlock if one of them writes what the residents await.
/// The same goes for loops that a count or a clock steers, once they have changed nothing for long.
class Standstill {
 public:
  Standstill(const Job& job, const Residency& residency) : job_(job), residency_(residency) {}

  /// Runs each resident for a while, and throws KernelFault at a deadlock. No host thread may have
  /// a turn.
  void examine(Residents& residents, Profiler* profiler);
  /// What must look on at a cluster that begins now. It is empty but in the experiment.
  Onlooker onlooker();

 private:
  void check_latecomer(const Touch& touch, const Group& group);
  [[noreturn]] void fail_for_lack_of_room(const std::optional<Site>& writer) const;
  [[noreturn]] void fail_for_lack_of_writer(const Site& poll, const std::string& spinners) const;

  const Job& job_;
  const Residency& residency_;
  std::optional<Spin> spin_;  ///< of all the residents together, once they have filled the card
  std::optional<std::chrono::steady_clock::time_point> idle_since_;
  std::atomic<bool> has_host_answered_ = false;
};

}  // namespace ptxgen::cpu
