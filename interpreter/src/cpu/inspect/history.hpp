#pragma once

#include <deque>

#include "cpu/block.hpp"
#include "cpu/inspect/global_shadow.hpp"
#include "ordering/flags.hpp"

namespace ptxgen::cpu {

/// What the sanitizer keeps of a stream's launches, for as long as a later one may overlap them.
///
/// The interpreter runs each launch to its end. But a programmatic dependent launch is checked as
/// if every earlier one that is not known to be complete were still running.
class History {
 public:
  /// Enough of a launch to name its threads and lines when its program is gone.
  struct Launch {
    u32 first_cluster;
    Module module;
    std::string entry;
    std::vector<const ir::Instruction*> sites;  ///< by step
    Dim3 grid;
    Dim3 block;
    Dim3 cluster;
  };

  static bool can_overlap_on(Target gpu) { return gpu.sm >= 90; }

  History() = default;
  /// An empty one in which the next launch has the numbers that it has in another.
  explicit History(u32 next_cluster) : next_cluster_(next_cluster) {}

  void begin(const Job& job);
  /// Some block of the current launch waits for the earlier ones before it lets the next begin.
  void complete_earlier() { are_earlier_complete_ = true; }

  const Launch& current() const { return launches_.back(); }
  const Launch& launch_of(u32 cluster) const;

  GlobalShadow& shadow() { return shadow_; }
  validator::ReleaseSequences& releases() { return releases_; }
  /// Makes a strong access to global memory, and its release or acquire, one step.
  std::mutex& flag_mutex() { return flag_mutex_; }

 private:
  u32 next_cluster_ = 1;
  std::atomic<bool> are_earlier_complete_ = false;
  std::deque<Launch> launches_;
  GlobalShadow shadow_;
  validator::ReleaseSequences releases_;
  std::mutex flag_mutex_;
};

}  // namespace ptxgen::cpu
