#pragma once

#include "backend.hpp"

namespace ptxgen {

/// Checks a launch against its entry and the limits that all devices share, and lays out its
/// arguments. Those that point into the workspace are left null. Throws ArgumentError.
backend::PackedLaunch pack(const Launch& launch, const Module& module, backend::Backend& device,
                           std::size_t shared_bytes_limit);

/// Throws ArgumentError unless an entry can be launched with this grid, block and cluster.
void check_geometry(const Entry& entry, Dim3 grid, Dim3 block, Dim3 cluster);

}  // namespace ptxgen
