#pragma once

#include <ptxgen/runtime.hpp>
#include <span>
#include <vector>

#include "packed_launch.hpp"

namespace ptxgen {

/// A plan that has been checked and laid out for a program, so that running it again, even on other
/// buffers, costs little more than the driver's own calls. It is for one thread at a time.
///
/// It does not keep the program, a copy of which must be alive whenever it is used.
class PreparedPlan {
 public:
  /// `buffers` are the addresses that retarget() may replace. Throws ArgumentError.
  PreparedPlan(const Program& program, const Plan& plan, std::span<const u64> buffers = {});

  /// Whether each address in the plan is null or one of the buffers.
  bool can_retarget() const { return can_retarget_; }
  /// Nothing is checked: each buffer must have the device, size and alignment of its forerunner.
  void retarget(std::span<const u64> buffers);

  /// Runs with the options of `handle`, which is the program's device or equal to it. Without a
  /// workspace, it allocates what the plan needs on the stream.
  void run(const Device& handle, const Stream& stream, const Inspection& inspection,
           const std::optional<DeviceSpan>& workspace = {});

 private:
  /// A place in the launches' parameters, and what goes there.
  template <class Value>
  struct Slot {
    std::size_t launch;
    std::size_t offset;
    std::size_t use;  ///< its place among the launch's buffers
    Value value;
  };
  struct MapOfBuffer {
    std::size_t buffer;
    TensorMap map;
  };

  template <class Value, class Bytes>
  void put(const Slot<Value>& slot, u64 address, const Bytes& bytes);
  void use_workspace(const DeviceSpan& workspace);
  /// Moves the bytes that are cleared to where a capture has cleared many launches' at once.
  void use_zeros_of_capture(backend::PackedLaunch& launch);

  const Program::Contents* program_;
  std::vector<backend::PackedLaunch> launches_;
  std::size_t workspace_bytes_;
  std::vector<Slot<std::size_t>> buffer_slots_;
  std::vector<Slot<MapOfBuffer>> map_slots_;
  std::vector<Slot<WorkspacePointer>> workspace_slots_;
  bool can_retarget_ = true;
};

}  // namespace ptxgen
