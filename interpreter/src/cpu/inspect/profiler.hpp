#pragma once

#include <ptxgen/runtime/inspection.hpp>

#include "cpu/steps/addressing.hpp"

namespace ptxgen::cpu {

/// One host thread's counters for each step of a launch.
class Profiler {
 public:
  explicit Profiler(const Code& code) : code_(code), counters_(code.steps.size()) {}

  /// `lanes` have come to the step, and the guard holds in `active`.
  void count(const Step& step, LaneMask lanes, LaneMask active);
  void count_branch(const Step& step, LaneMask taken, LaneMask not_taken);
  void count_jump(const Step& step, LaneMask lanes, const PerLane<u32>& targets);
  void count_access(const Touch& touch);
  void count_global_range(const Step& step, const std::byte* place, u32 bytes);

  /// Whether any lane has come to the step.
  bool has_met(const Step& step) const {
    return counters_[static_cast<std::size_t>(&step - code_.steps.data())].instructions != 0;
  }
  void merge(const Profiler& other);
  KernelProfile by_line(const Module& module) const;

 private:
  Counters& of(const Step& step) {
    return counters_[static_cast<std::size_t>(&step - code_.steps.data())];
  }

  const Code& code_;
  std::vector<Counters> counters_;
};

}  // namespace ptxgen::cpu
