#pragma once

#include "backend.hpp"
#include "cpu/group.hpp"
#include "cpu/module_data.hpp"
#include "cpu/workers.hpp"

namespace ptxgen::cpu {

/// What a launch runs, and on what.
struct Job {
  const Module& module;
  const Code& code;
  const ModuleData& data;
  const Simd& simd;
  const Heap::Snapshot& heap;
  const backend::PackedLaunch& launch;
};

/// Runs a grid to its end, a block to a host thread. Throws the fault of the lowest block that
/// had one; other blocks may or may not have run.
void run_grid(const Job& job, Workers& workers, int threads);

}  // namespace ptxgen::cpu
