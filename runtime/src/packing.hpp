#pragma once

#include "backend.hpp"

namespace ptxgen {

/// Checks a launch against its entry and the limits that all devices share, and lays out its
/// arguments. Those that point into the workspace are left null. Throws ArgumentError.
backend::PackedLaunch pack(const Launch& launch, const Module& module, backend::Backend& device,
                           std::size_t shared_bytes_limit);

}  // namespace ptxgen
