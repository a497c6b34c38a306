#pragma once

#include <cstdlib>
#include <numeric>
#include <ptxgen/runtime.hpp>

namespace ptxgen::test {

/// Opens a device, which if it is the CPU has the sanitizer on and approximates at its worst.
inline Device open_checked(std::string_view name, DeviceOptions options = {}) {
  options.inspection.sanitize = options.inspection.worst_error = name == "cpu";
  return Device::open(name, options);
}

/// Where the tests tagged [device] run: on PTXGEN_TEST_DEVICE, or else the CPU.
/// It stays open, since a GPU's context is slow to make anew.
inline const Device& device() {
  const char* name = std::getenv("PTXGEN_TEST_DEVICE");
  static const Device opened = open_checked(name != nullptr ? name : "cpu");
  return opened;
}

/// One target without cp.async, and one with it if the device can run that.
inline std::vector<Target> targets() {
  std::vector<Target> some{Target{75}};
  if (Target{80}.runs_on(device().capability())) some.push_back(Target{80});
  return some;
}

/// 0, 1, 2 and so on.
template <class T>
std::vector<T> ramp(std::size_t count) {
  std::vector<T> values(count);
  std::iota(values.begin(), values.end(), T{0});
  return values;
}

/// A buffer with every bit set, which as floats is NaNs.
template <class T>
Buffer<T> poisoned(const Device& on, std::size_t count) {
  Buffer<T> buffer = on.allocate<T>(count);
  buffer.memory().fill(std::byte{0xff});
  return buffer;
}

}  // namespace ptxgen::test
