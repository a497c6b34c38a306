#pragma once

#include <string>
#include <string_view>

#include "cuda/api.hpp"

namespace ptxgen::cuda {

/// The process's CUDA driver. It is loaded and initialised on first use, and never unloaded.
struct Driver : Api {
  int devices = 0;
  int version = 0;  ///< of CUDA: 12030 is 12.3
  /// Why there are no devices, if there are none. The entry points may then be null.
  std::string failure;
  /// Tells this build of the driver from any other, which the version does not.
  std::string build{};

  /// In a child forked after the first use, it is one with no devices.
  static const Driver& instance();
  /// Throws NoDevice, with the reason, if it has no devices.
  static const Driver& usable();
};

/// "CUDA_ERROR_NO_DEVICE (100)".
std::string describe(Result result);

/// Whether a kernel has faulted, which breaks its context for good.
bool is_fault(Result result);

/// Throws KernelFault or DriverError unless the call succeeded.
void check(Result result, std::string_view call);

}  // namespace ptxgen::cuda

/// Calls the driver, and throws if the call fails.
#define PTXGEN_CUDA(symbol, ...) \
  ::ptxgen::cuda::check(::ptxgen::cuda::Driver::usable().symbol(__VA_ARGS__), #symbol)
