#pragma once

#include <cstdlib>
#include <ptxgen/runtime.hpp>

#include "cpu/simd/simd.hpp"

namespace ptxgen::test {

/// A CPU device that uses one SIMD level.
inline Device device_at(const cpu::Simd& simd, const DeviceOptions& options) {
  const char* level = std::getenv("PTXGEN_SIMD");
  const std::string previous = level != nullptr ? level : "";
  setenv("PTXGEN_SIMD", std::string(simd.name).c_str(), 1);
  Device device = Device::open("cpu", options);
  setenv("PTXGEN_SIMD", previous.c_str(), 1);
  return device;
}

}  // namespace ptxgen::test
