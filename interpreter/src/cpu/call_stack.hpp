#pragma once

#include <vector>

#include "cpu/code.hpp"

namespace ptxgen::cpu {

/// The calls that one thread is in.
struct CallStack {
  struct Frame {
    const Step* call;
    const Routine* routine;
    u32 caller_top;
  };

  u32 top = 0;  ///< of its local memory
  std::vector<Frame> frames;
  std::vector<u64> saved;  ///< the registers of recursive functions
};

}  // namespace ptxgen::cpu
