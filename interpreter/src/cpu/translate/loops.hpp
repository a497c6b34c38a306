#pragma once

#include "cpu/translate/body.hpp"
#include "cpu/translate/trace.hpp"

namespace ptxgen::cpu::jit {

struct Pass {
  /// Vectors that have the same lanes in every access share a loop, which so needs no masks.
  std::vector<Body> loops;
  /// The predicates that are set after those, by their slots' offsets.
  std::vector<std::pair<u32, LaneMask>> predicates;
};

/// Compiles the effects of one pass of a trace that is settled.
Pass compile_pass(const Trace& trace, std::span<const Effect> effects, Pool& pool);

}  // namespace ptxgen::cpu::jit
