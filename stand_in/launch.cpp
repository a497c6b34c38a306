// Launching a kernel.
#include <cstring>

#include "cpu/inspect/history.hpp"
#include "interpreted.hpp"
#include "modules.hpp"
#include "packing.hpp"
#include "state.hpp"
#include "streams.hpp"

namespace ptxgen::standin {
namespace {

constexpr u64 kMaxPortableCluster = 8;

/// The keys of a launch's `extra` list.
enum Extra : std::uintptr_t { kEnd, kBuffer, kBufferBytes };

std::span<const LaunchAttribute> attributes_of(const LaunchConfig& config) {
  require(config.attributes != nullptr || config.attribute_count == 0);
  return {config.attributes, config.attribute_count};
}

std::span<const std::byte> buffer_in(void* const* extra) {
  const std::byte* buffer = nullptr;
  std::size_t bytes = 0;
  for (; reinterpret_cast<std::uintptr_t>(extra[0]) != kEnd; extra += 2) {
    switch (reinterpret_cast<std::uintptr_t>(extra[0])) {
      case kBuffer: buffer = static_cast<const std::byte*>(extra[1]); break;
      case kBufferBytes: bytes = given(static_cast<const std::size_t*>(extra[1])); break;
      default: throw Result::InvalidValue;
    }
  }
  return {buffer, buffer != nullptr ? bytes : 0};
}

std::vector<std::byte> parameter_block(const Entry& entry, void* const* values,
                                       void* const* extra) {
  std::vector<std::byte> block(entry.parameter_bytes());
  require(values == nullptr || extra == nullptr);
  if (extra != nullptr) {
    const std::span<const std::byte> buffer = buffer_in(extra);
    require(buffer.size() >= block.size());
    std::copy_n(buffer.begin(), block.size(), block.begin());
    return block;
  }
  for (const Parameter& parameter : entry.parameters) {
    require(values != nullptr && *values != nullptr);
    std::memcpy(block.data() + parameter.offset, *values++, parameter.bytes);
  }
  return block;
}

void launch(const Function* handle, const LaunchConfig& config, void* const* values,
            void* const* extra) {
  State& state = State::instance();
  Stream& stream = stream_of(config.stream);
  const Function& function = function_of(handle, *stream.context);
  const LoadedModule& module = *function.module;
  const Entry& entry = *function.entry;
  require(module.context == stream.context, Result::InvalidHandle);
  require(state.kernels.contains(handle) || module.context == &state.context(),
          Result::InvalidHandle);
  require_open(stream);

  const Dim3 cluster = cluster_of(function, config);
  require(config.grid.x % cluster.x == 0 && config.grid.y % cluster.y == 0 &&
              config.grid.z % cluster.z == 0,
          Result::InvalidClusterSize);
  check_geometry(entry, config.grid, config.block, cluster);
  require(config.shared_bytes <= function.settings->dynamic_shared_limit);
  bool is_cooperative = false;
  bool is_dependent = false;
  for (const LaunchAttribute& attribute : attributes_of(config)) {
    using Kind = LaunchAttribute::Kind;
    // The others are hints.
    require_supported(attribute.kind != Kind::ProgrammaticEvent &&
                          attribute.kind != Kind::CompletionEvent &&
                          attribute.kind != Kind::DeviceUpdatable,
                      "a launch cannot record an event, or be updated from the device");
    if (attribute.kind == Kind::Cooperative) is_cooperative = attribute.value[0] != 0;
    if (attribute.kind == Kind::ProgrammaticSerialization) is_dependent = attribute.value[0] != 0;
  }
  require(!is_cooperative ||
              config.grid.volume() / cluster.volume() <= resident_clusters(function, config),
          Result::CooperativeLaunchTooLarge);

  backend::PackedLaunch checked{
      static_cast<std::size_t>(&entry - module.code->module().entries().data()),
      config.grid,
      config.block,
      cluster,
      config.shared_bytes,
      parameter_block(entry, values, extra)};
  checked.is_cooperative = is_cooperative;
  module.code->require_runnable(checked.entry);
  const Target target = stream.context->gpu->target();
  std::shared_ptr<cpu::History> history = is_dependent ? stream.history : nullptr;
  checked.may_start_early = history != nullptr;
  if (!history && state.settings.inspection.sanitize && cpu::History::can_overlap_on(target))
    history = std::make_shared<cpu::History>();
  submit(stream,
         {NodeType::Kernel, [checked, target, history, loaded = std::weak_ptr(module.code)] {
            const std::shared_ptr<const Interpreted> code = loaded.lock();
            if (!code) {
              throw WorkFault{Result::LaunchFailed,
                              "a graph launches a kernel whose module has been unloaded"};
            }
            code->run(checked, target, history.get());
          }});
  stream.history = history;
}

}  // namespace

Dim3 cluster_of(const Function& function, const LaunchConfig& config) {
  std::optional<Dim3> cluster = function.entry->required_cluster;
  if (const auto& set = function.settings->cluster; set != std::array<int, 3>{})
    cluster = Dim3{static_cast<u32>(set[0]), static_cast<u32>(set[1]), static_cast<u32>(set[2])};
  for (const LaunchAttribute& attribute : attributes_of(config)) {
    if (attribute.kind == LaunchAttribute::Kind::ClusterDimension)
      cluster = Dim3{attribute.value[0], attribute.value[1], attribute.value[2]};
  }
  require(cluster || !function.entry->needs_cluster, Result::InvalidClusterSize);
  const u64 blocks = cluster.value_or(Dim3{}).volume();
  require(blocks == 1 || function.module->context->gpu->capability.major >= 9,
          Result::NotSupported);
  require_supported(blocks <= kMaxPortableCluster || function.settings->allows_large_clusters == 0,
                    "a cluster has at most 8 blocks");
  require(blocks >= 1 && blocks <= kMaxPortableCluster, Result::InvalidClusterSize);
  return cluster.value_or(Dim3{});
}

Result cuLaunchKernel(Function* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                      unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                      Stream* stream, void** values, void** extra) {
  return enter(__func__, [&](State&) {
    launch(
        function,
        {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, stream, nullptr, 0},
        values, extra);
  });
}

Result cuLaunchCooperativeKernel(Function* function, unsigned grid_x, unsigned grid_y,
                                 unsigned grid_z, unsigned block_x, unsigned block_y,
                                 unsigned block_z, unsigned shared_bytes, Stream* stream,
                                 void** values) {
  return enter(__func__, [&](State&) {
    LaunchAttribute together{LaunchAttribute::Kind::Cooperative, {1}};
    launch(
        function,
        {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, stream, &together, 1},
        values, nullptr);
  });
}

Result cuLaunchKernelEx(const LaunchConfig* config, Function* function, void** values,
                        void** extra) {
  return enter(__func__, [&](State&) { launch(function, given(config), values, extra); });
}

}  // namespace ptxgen::standin
