#pragma once

#include "cpu/block.hpp"
#include "cpu/workers.hpp"

namespace ptxgen::cpu {

/// Runs a grid to its end, a cluster to a host thread. Throws the fault of the lowest cluster that
/// had one; other clusters may or may not have run. `check_interrupt` is as in DeviceOptions.
void run_grid(const Job& job, Workers& workers, int threads,
              const std::function<void()>& check_interrupt = {});

}  // namespace ptxgen::cpu
