#include "packing.hpp"

#include <fmt/format.h>

#include <cstring>

#include "launch/describe.hpp"
#include "launch/limits.hpp"
#include "tensor_map.hpp"

namespace ptxgen {
namespace {

constexpr u64 kMaxClusterBlocks = 8;

/// A number's bits for a parameter. PTX declares signed and unsigned parameters alike as `.u32` or
/// `.b32`, so a number of the very size passes as it is; any other must convert.
std::optional<u64> bits_for(const Number& number, const Parameter& parameter) {
  const Type wanted = parameter.type;
  const bool kinds_agree =
      is_untyped(wanted) || is_untyped(number.type) || is_float(wanted) == is_float(number.type);
  if (kinds_agree && static_cast<std::size_t>(size_of(number.type)) == parameter.bytes)
    return number.bits;
  if (parameter.is_array || parameter.bytes > sizeof(u64) ||
      (is_untyped(wanted) && is_float(number.type)))
    return std::nullopt;
  const std::optional<Number> converted = number.converted_to(wanted);
  return converted ? std::optional(converted->bits) : std::nullopt;
}

class Packer {
 public:
  Packer(const Entry& entry, backend::Backend& device) : entry_(entry), device_(device) {}

  /// False if the argument cannot stand for the parameter.
  bool put(const Argument& argument, const Parameter& parameter, std::byte* place) {
    parameter_ = &parameter;
    place_ = place;
    return std::visit([this](const auto& value) { return put(value); }, argument.value);
  }

 private:
  bool put_bytes(const void* bytes, std::size_t count) {
    if (count != parameter_->bytes) return false;
    if (count != 0) std::memcpy(place_, bytes, count);
    return true;
  }

  void require_own(const DeviceSpan& span) const {
    const backend::Backend::Info& info = device_.info();
    if (span.device.value_or(info.id) == info.id) return;
    throw ArgumentError(
        fmt::format("{}: '{}' is on {}, and the program on {}", entry_.name, parameter_->name,
                    *span.device < 0 ? "cpu" : fmt::format("cuda:{}", *span.device), info.label));
  }

  bool put(const DeviceSpan& span) {
    require_own(span);
    return !is_float(parameter_->type) && put_bytes(&span.address, sizeof span.address);
  }
  bool put(const Number& number) {
    const std::optional<u64> bits = bits_for(number, *parameter_);
    return bits && put_bytes(&*bits, parameter_->bytes);
  }
  bool put(const RawBytes& raw) { return put_bytes(raw.bytes.data(), raw.bytes.size()); }
  bool put(const WorkspacePointer& /*pointer*/) { return put(DeviceSpan{}); }
  bool put(const TensorMap& map) {
    require_own(map.data);
    const backend::EncodedTensorMap encoded = device_.encode(checked(map), map.data.address);
    return put_bytes(encoded.data(), encoded.size());
  }

  const Entry& entry_;
  backend::Backend& device_;
  const Parameter* parameter_ = nullptr;
  std::byte* place_ = nullptr;
};

}  // namespace

void check_geometry(const Entry& entry, Dim3 grid, Dim3 block, Dim3 cluster) {
  const auto refuse = [&](const std::string& reason) {
    throw ArgumentError(entry.name + ": " + reason);
  };
  if (!fits(grid, kMaxGrid))
    refuse(
        fmt::format("a grid is from 1 to {} blocks, not {}", describe(kMaxGrid), describe(grid)));
  if (!is_valid_block(block)) {
    refuse(fmt::format("a block has 1 to {} threads, and at most {} along z, not {}",
                       kMaxThreadsPerBlock, kMaxBlock.z, describe(block)));
  }
  if (entry.required_block.value_or(block) != block) {
    refuse(fmt::format("its .reqntid asks for a block of {}, not {}",
                       describe(*entry.required_block), describe(block)));
  }
  if (block.volume() > entry.max_threads.value_or(kMaxThreadsPerBlock)) {
    refuse(
        fmt::format("its .maxntid allows {} threads, not {}", *entry.max_threads, block.volume()));
  }
  if (entry.required_cluster.value_or(cluster) != cluster) {
    refuse(fmt::format("its .reqnctapercluster asks for a cluster of {}, not {}",
                       describe(*entry.required_cluster), describe(cluster)));
  }
  if (cluster.volume() > entry.max_cluster_blocks.value_or(cluster.volume())) {
    refuse(fmt::format("its .maxclusterrank allows {} blocks, not {}", *entry.max_cluster_blocks,
                       cluster.volume()));
  }
  if (!fits(cluster, grid) || cluster.volume() > kMaxClusterBlocks || grid.x % cluster.x != 0 ||
      grid.y % cluster.y != 0 || grid.z % cluster.z != 0) {
    refuse(fmt::format("a cluster has 1 to {} blocks and divides the grid of {}, which {} does not",
                       kMaxClusterBlocks, describe(grid), describe(cluster)));
  }
}

backend::PackedLaunch pack(const Launch& launch, const Module& module, backend::Backend& device,
                           std::size_t shared_bytes_limit) {
  const Entry& entry = module.entry(launch.entry);
  const Dim3 cluster =
      launch.cluster == Dim3{} ? entry.required_cluster.value_or(Dim3{}) : launch.cluster;
  check_geometry(entry, launch.grid, launch.block, cluster);
  if (launch.shared_bytes > shared_bytes_limit ||
      entry.static_shared_bytes > shared_bytes_limit - launch.shared_bytes) {
    throw ArgumentError(fmt::format(
        "{}: {} static and {} dynamic bytes of shared memory are over a block's {}", entry.name,
        entry.static_shared_bytes, launch.shared_bytes, shared_bytes_limit));
  }
  const std::vector<Parameter>& parameters = entry.parameters;
  if (launch.arguments.size() != parameters.size()) {
    throw ArgumentError(fmt::format("{} has {} parameters, and was given {} arguments", entry.name,
                                    parameters.size(), launch.arguments.size()));
  }

  backend::PackedLaunch packed{static_cast<std::size_t>(&entry - module.entries().data()),
                               launch.grid,
                               launch.block,
                               cluster,
                               launch.shared_bytes,
                               {},
                               launch.may_start_early};
  packed.parameters.resize(entry.parameter_bytes());
  Packer packer(entry, device);
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Parameter& parameter = parameters[i];
    if (packer.put(launch.arguments[i], parameter, packed.parameters.data() + parameter.offset))
      continue;
    throw ArgumentError(fmt::format(
        "{}: argument {} ('{}') is {}, which {} does not fit", entry.name, i + 1, parameter.name,
        parameter.is_array ? fmt::format("{} bytes", parameter.bytes)
                           : fmt::format("a .{}", name_of(parameter.type)),
        describe(launch.arguments[i])));
  }
  return packed;
}

}  // namespace ptxgen
