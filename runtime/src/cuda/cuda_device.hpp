#pragma once

#include "backend.hpp"

namespace ptxgen::cuda {

/// The GPUs that the driver sees; 0 if there is no working driver.
int count();

/// Throws NoDevice, with the reason, if the GPU is absent or cannot be used.
std::shared_ptr<backend::Backend> open(int ordinal, const DeviceOptions& options);

}  // namespace ptxgen::cuda
