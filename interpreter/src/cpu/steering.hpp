#pragma once

#include <functional>
#include <map>

#include "cpu/code.hpp"

namespace ptxgen::cpu {

/// The registers that decide what threads do while they keep to some of the code's steps: those
/// whose values reach a guard, an address, memory or another thread. The steps have no jumps.
class Steering {
 public:
  /// The bytes of each, by its offset in the register file.
  using Registers = std::map<u32, u32>;

  Steering(const Code& code, const std::function<bool(const Step&)>& is_included);

  /// Those that steer a thread which is about to take a step; none if the step is not included.
  Registers registers_at(u32 pc) const;
  /// Whether a clock steers any thread.
  bool depends_on_time() const { return depends_on_time_; }

 private:
  Registers work_out(const Step& step, u32 pc);

  std::map<u32, Registers, std::greater<>> before_;  ///< by step, the last first
  bool depends_on_time_ = false;
};

}  // namespace ptxgen::cpu
