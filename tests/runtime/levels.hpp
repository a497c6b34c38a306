#pragma once

#include <ptxgen/runtime.hpp>

#include "cpu/simd/simd.hpp"
#include "runtime/scratch.hpp"

namespace ptxgen::test {

/// A CPU device that uses one SIMD level.
inline Device device_at(const cpu::Simd& simd, const DeviceOptions& options) {
  const ScopedVariable level("PTXGEN_SIMD", std::string(simd.name));
  return Device::open("cpu", options);
}

}  // namespace ptxgen::test
