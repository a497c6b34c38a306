#include "prepared_plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "packing.hpp"
#include "program_contents.hpp"
#include "tensor_map.hpp"

namespace ptxgen {

PreparedPlan::PreparedPlan(const Program& program, const Plan& plan, std::span<const u64> buffers)
    : program_(program.contents_.get()), workspace_bytes_(plan.workspace_bytes) {
  const Program::Contents& contents = *program_;
  const auto buffer_at = [&](u64 address) -> std::optional<std::size_t> {
    if (address == 0) return std::nullopt;
    const auto found = std::find(buffers.begin(), buffers.end(), address);
    if (found != buffers.end()) return static_cast<std::size_t>(found - buffers.begin());
    can_retarget_ = false;
    return std::nullopt;
  };
  launches_.reserve(plan.launches.size());
  for (const Launch& launch : plan.launches) {
    const std::size_t index = launches_.size();
    launches_.push_back(pack(launch, contents.module, contents.device.backend(),
                             contents.executable->shared_bytes_limit()));
    if (launch.cleared_bytes > workspace_bytes_) {
      throw ArgumentError(fmt::format("a launch cannot clear {} bytes of a workspace of {}",
                                      launch.cleared_bytes, workspace_bytes_));
    }
    launches_.back().cleared_bytes = launch.cleared_bytes;
    launches_.back().is_dependent = launch.may_start_early;
    contents.executable->require_runnable(launches_.back().entry);
    const Entry& entry = contents.module.entries()[launches_.back().entry];
    std::vector<u64>& uses = launches_.back().buffers;
    for (std::size_t i = 0; i < launch.arguments.size(); ++i) {
      const auto& value = launch.arguments[i].value;
      const std::size_t offset = entry.parameters[i].offset;
      const std::size_t use = uses.size();
      if (const auto* span = std::get_if<DeviceSpan>(&value)) {
        if (const auto buffer = buffer_at(uses.emplace_back(span->address)))
          buffer_slots_.push_back({index, offset, use, *buffer});
      } else if (const auto* map = std::get_if<TensorMap>(&value)) {
        if (const auto buffer = buffer_at(uses.emplace_back(map->data.address)))
          map_slots_.push_back({index, offset, use, {*buffer, checked(*map)}});
      } else if (const auto* pointer = std::get_if<WorkspacePointer>(&value)) {
        uses.emplace_back();
        workspace_slots_.push_back({index, offset, use, *pointer});
      }
    }
  }
}

template <class Value, class Bytes>
void PreparedPlan::put(const Slot<Value>& slot, u64 address, const Bytes& bytes) {
  backend::PackedLaunch& launch = launches_[slot.launch];
  std::memcpy(&launch.parameters[slot.offset], &bytes, sizeof bytes);
  launch.buffers[slot.use] = address;
}

void PreparedPlan::retarget(std::span<const u64> buffers) {
  for (const Slot<std::size_t>& slot : buffer_slots_)
    put(slot, buffers[slot.value], buffers[slot.value]);
  for (Slot<MapOfBuffer>& slot : map_slots_) {
    TensorMap& map = slot.value.map;
    const u64 address = buffers[slot.value.buffer];
    if (map.data.address == address) continue;
    put(slot, address, program_->device.backend().encode(map, address));
    map.data.address = address;
  }
}

void PreparedPlan::use_workspace(const DeviceSpan& workspace) {
  constexpr u64 kAlignment = WorkspacePointer::kAlignment;
  const Program::Contents& contents = *program_;
  if (workspace_bytes_ != 0 && (workspace.address == 0 || workspace.address % kAlignment != 0 ||
                                workspace.bytes.value_or(SIZE_MAX) < workspace_bytes_)) {
    throw ShapeError(fmt::format("{} needs a workspace of {} bytes, aligned to {}",
                                 contents.module.name(), workspace_bytes_, kAlignment));
  }
  if (workspace.device.value_or(contents.device.id()) != contents.device.id())
    throw ArgumentError(fmt::format("the workspace is not on {}", contents.device.label()));
  for (const Slot<WorkspacePointer>& slot : workspace_slots_)
    put(slot, workspace.address, workspace.skip_bytes(slot.value.offset).address);
}

void PreparedPlan::use_zeros_of_capture(backend::PackedLaunch& launch) {
  const backend::Zeros zeros = zeros_in_capture(program_->device.backend(), launch.cleared_bytes);
  for (const Slot<WorkspacePointer>& slot : workspace_slots_) {
    if (slot.value.offset < launch.cleared_bytes)
      put(slot, zeros.address, zeros.address + slot.value.offset);
  }
  launch.may_start_early = launch.is_dependent && !zeros.follows_memset;
}

void PreparedPlan::run(const Device& handle, const Stream& stream, const Inspection& inspection,
                       const std::optional<DeviceSpan>& workspace) {
  const Program::Contents& contents = *program_;
  backend::Backend& device = contents.device.backend();
  const std::shared_ptr<backend::Queue> queue = stream.queue_on(device);
  if (inspection.is_on() && contents.device.is_gpu())
    backend::require_uninspected(inspection, contents.device.label());

  backend::Memory scratch;
  if (!workspace && workspace_bytes_ != 0) scratch = stream.allocate(device, workspace_bytes_);
  const DeviceSpan memory =
      workspace.value_or(DeviceSpan{reinterpret_cast<u64>(scratch.get()), workspace_bytes_});
  if (workspace_bytes_ != 0 || !workspace_slots_.empty()) use_workspace(memory);

  for (backend::PackedLaunch& launch : launches_) {
    if (inspection.is_on() || launch.inspection.is_on()) launch.inspection = inspection;
    launch.options = &handle.options();
    if (Trace::is_any_on()) {
      Trace::announce({contents.module.entries()[launch.entry].name, launch.grid, launch.block,
                       launch.cluster, launch.shared_bytes, contents.module});
    }
    if (launch.cleared_bytes != 0) {
      if (scratch && launches_.size() == 1 && contents.device.is_capturing()) {
        use_zeros_of_capture(launch);
      } else {
        queue->fill(memory.address, launch.cleared_bytes, std::byte{0});
        launch.may_start_early = false;
      }
    }
    contents.executable->launch(launch, *queue);
  }
}

}  // namespace ptxgen
