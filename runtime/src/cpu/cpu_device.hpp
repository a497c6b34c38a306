#pragma once

#include "backend.hpp"
#include "cpu/simd/simd.hpp"

namespace ptxgen::cpu {

/// The interpreter as a device. Its work is finished by the time that a call returns.
std::shared_ptr<backend::Backend> open(const DeviceOptions& options,
                                       const Simd& simd = best_simd());

}  // namespace ptxgen::cpu
