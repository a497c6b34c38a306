// What a backend is handed to launch.
#pragma once

#include <array>
#include <ptxgen/kernel.hpp>
#include <ptxgen/runtime/errors.hpp>
#include <ptxgen/runtime/inspection.hpp>
#include <span>

namespace ptxgen {
struct DeviceOptions;
}

namespace ptxgen::backend {

/// A launch with its arguments laid out as the entry's parameter block.
struct PackedLaunch {
  std::size_t entry = 0;  ///< an index into Module::entries()
  Dim3 grid;
  Dim3 block;
  Dim3 cluster;
  std::size_t shared_bytes = 0;
  std::vector<std::byte> parameters;
  bool may_start_early = false;
  Inspection inspection{};
  /// The addresses among its arguments, whose memory must last as long as it may run.
  std::vector<u64> buffers{};
  /// Those of the handle that launches it, which may not be the one that loaded it.
  const DeviceOptions* options = nullptr;
  bool is_cooperative = false;
  std::size_t cleared_bytes = 0;  ///< of the workspace, just before it
  bool is_dependent = false;      ///< it may start early, unless it follows a memset
};

using EncodedTensorMap = std::array<std::byte, TensorMap::kBytes>;

}  // namespace ptxgen::backend
