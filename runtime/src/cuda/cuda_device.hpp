#pragma once

#include "backend.hpp"

namespace ptxgen::cuda {

/// The GPUs that the driver sees; 0 if there is no working driver.
int count();

/// The GPU whose context is current on this thread, or else 0.
int current();

/// Throws NoDevice if the driver of a GPU that open() gave cannot compile PTX.
void require_compiler(backend::Backend& gpu);

/// Throws NoDevice, with the reason, if the GPU is absent or cannot be used.
std::shared_ptr<backend::Backend> open(int ordinal, const DeviceOptions& options);

}  // namespace ptxgen::cuda
