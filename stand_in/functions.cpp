// What a program can ask and set of a function or a library's kernel, and their occupancy.
#include <algorithm>

#include "cpu/card.hpp"
#include "interpreted.hpp"
#include "launch/limits.hpp"
#include "modules.hpp"
#include "state.hpp"

namespace ptxgen::standin {
namespace {

enum Attribute {
  kMaxThreads,
  kStaticSharedBytes,
  kConstantBytes,
  kLocalBytes,
  kRegisters,
  kPtxTarget,
  kBinaryTarget,
  kCachesAtAllLevels,
  kDynamicSharedLimit,
  kCarveout,
  kNeedsCluster,
  kClusterX,
  kClusterY,
  kClusterZ,
  kAllowsLargeClusters,
  kClusterPolicy
};

/// No registers are allocated here. This many never limit occupancy.
constexpr int kPretendedRegisters = 32;

u64 max_threads(const Entry& entry) {
  return entry.required_block ? entry.required_block->volume()
                              : entry.max_threads.value_or(kMaxThreadsPerBlock);
}

/// An entry on one GPU.
struct Subject {
  const Module& module;
  const Entry& entry;
  const Gpu& gpu;
  FunctionSettings& settings;

  int get(int attribute) const {
    switch (attribute) {
      case kMaxThreads: return static_cast<int>(max_threads(entry));
      case kStaticSharedBytes: return static_cast<int>(entry.static_shared_bytes);
      case kConstantBytes:
      case kLocalBytes:
      case kCachesAtAllLevels: return 0;
      case kRegisters: return kPretendedRegisters;
      case kPtxTarget: return module.target().sm;
      case kBinaryTarget: return gpu.target().sm;
      case kDynamicSharedLimit: return static_cast<int>(settings.dynamic_shared_limit);
      case kNeedsCluster: return entry.needs_cluster;
      default: break;
    }
    if (const auto& cluster = entry.required_cluster; cluster && is_cluster_axis(attribute)) {
      return static_cast<int>(attribute == kClusterX   ? cluster->x
                              : attribute == kClusterY ? cluster->y
                                                       : cluster->z);
    }
    return plain_setting(attribute);
  }

  void set(int attribute, int value) const {
    if (attribute == kDynamicSharedLimit) {
      require(value >= 0 && entry.static_shared_bytes + static_cast<std::size_t>(value) <=
                                gpu.target().shared_bytes_per_block());
      settings.dynamic_shared_limit = static_cast<std::size_t>(value);
      return;
    }
    require(attribute == kCarveout ? value >= -1 && value <= 100 : value >= 0);
    require(!entry.required_cluster || !is_cluster_axis(attribute), Result::NotPermitted);
    plain_setting(attribute) = value;
  }

  static bool is_cluster_axis(int attribute) {
    return attribute >= kClusterX && attribute <= kClusterZ;
  }

  int& plain_setting(int attribute) const {
    if (is_cluster_axis(attribute))
      return settings.cluster[static_cast<std::size_t>(attribute - kClusterX)];
    switch (attribute) {
      case kCarveout: return settings.carveout;
      case kAllowsLargeClusters: return settings.allows_large_clusters;
      case kClusterPolicy: return settings.cluster_policy;
      default: throw Result::InvalidValue;
    }
  }
};

Subject subject_of(const Function& function) {
  return {function.module->code->module(), *function.entry, *function.module->context->gpu,
          *function.settings};
}

Subject subject_of(const LibraryKernel* handle, int device) {
  State& state = State::instance();
  LibraryKernel& kernel = state.kernels.at(handle);
  const Gpu& gpu = state.gpu(device);
  return {kernel.library->module, kernel.entry(), gpu, *settings_of(kernel, gpu)};
}

template <class Body>
Result on_function(const char* call, const Function* handle, const Body& body) {
  return in_context(call, [&](Context& context) { body(function_of(handle, context)); });
}

void describe_parameter(const Entry& entry, size_t index, size_t* offset, size_t* bytes) {
  require(index < entry.parameters.size());
  given(offset) = entry.parameters[index].offset;
  offer(bytes, entry.parameters[index].bytes);
}

int multiprocessors() { return State::instance().settings.processors; }

/// How many blocks of a function one multiprocessor can hold at once.
int resident_blocks(const Function& function, u64 threads, std::size_t dynamic_shared_bytes) {
  require(threads != 0);
  if (threads > max_threads(*function.entry) ||
      dynamic_shared_bytes > function.settings->dynamic_shared_limit)
    return 0;
  return cpu::Multiprocessor(function.module->context->gpu->target())
      .resident_blocks(threads, function.entry->static_shared_bytes + dynamic_shared_bytes);
}

}  // namespace

u64 resident_clusters(const Function& function, const LaunchConfig& config) {
  const u64 size = cluster_of(function, config).volume();
  const cpu::Card card{function.module->context->gpu->target(), multiprocessors()};
  return card.resident_clusters(
      resident_blocks(function, config.block.volume(), config.shared_bytes), size);
}

Result cuFuncGetAttribute(int* value, int attribute, Function* handle) {
  return on_function(__func__, handle, [&](Function& function) {
    given(value) = subject_of(function).get(attribute);
  });
}

Result cuFuncSetAttribute(Function* handle, int attribute, int value) {
  return on_function(__func__, handle,
                     [&](Function& function) { subject_of(function).set(attribute, value); });
}

Result cuFuncSetCacheConfig(Function* handle, int preference) {
  return on_function(__func__, handle,
                     [&](Function&) { require(is_cache_preference(preference)); });
}

Result cuFuncGetModule(LoadedModule** module, Function* handle) {
  return on_function(__func__, handle,
                     [&](Function& function) { given(module) = function.module; });
}

Result cuFuncGetName(const char** name, Function* handle) {
  return on_function(__func__, handle,
                     [&](Function& function) { given(name) = function.entry->name.c_str(); });
}

Result cuFuncGetParamInfo(Function* handle, size_t index, size_t* offset, size_t* bytes) {
  return on_function(__func__, handle, [&](Function& function) {
    describe_parameter(*function.entry, index, offset, bytes);
  });
}

Result cuKernelGetAttribute(int* value, int attribute, LibraryKernel* kernel, int device) {
  return enter(__func__, [&](State&) { given(value) = subject_of(kernel, device).get(attribute); });
}

Result cuKernelSetAttribute(int attribute, int value, LibraryKernel* kernel, int device) {
  return enter(__func__, [&](State&) { subject_of(kernel, device).set(attribute, value); });
}

Result cuKernelSetCacheConfig(LibraryKernel* kernel, int preference, int device) {
  return enter(__func__, [&](State&) {
    subject_of(kernel, device);
    require(is_cache_preference(preference));
  });
}

Result cuKernelGetName(const char** name, LibraryKernel* kernel) {
  return enter(__func__,
               [&](State& state) { given(name) = state.kernels.at(kernel).entry().name.c_str(); });
}

Result cuKernelGetParamInfo(LibraryKernel* kernel, size_t index, size_t* offset, size_t* bytes) {
  return enter(__func__, [&](State& state) {
    describe_parameter(state.kernels.at(kernel).entry(), index, offset, bytes);
  });
}

Result cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Function* handle, int threads,
                                                   size_t shared_bytes) {
  return on_function(__func__, handle, [&](Function& function) {
    require(threads > 0);
    given(blocks) = resident_blocks(function, static_cast<u64>(threads), shared_bytes);
  });
}

Result cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, Function* function,
                                                            int threads, size_t shared_bytes,
                                                            unsigned /*flags*/) {
  return cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, shared_bytes);
}

Result cuOccupancyMaxPotentialBlockSize(int* blocks, int* threads, Function* handle,
                                        SharedBytesForBlock shared_bytes_for, size_t shared_bytes,
                                        int limit) {
  return on_function(__func__, handle, [&](Function& function) {
    require(limit >= 0);
    given(blocks) = given(threads) = 0;
    const int allowed = static_cast<int>(max_threads(*function.entry));
    int most_resident = 0;
    for (int size = limit != 0 ? std::min(limit, allowed) : allowed; size > 0;
         size = (size - 1) / kWarpSize * kWarpSize) {
      const int resident =
          resident_blocks(function, static_cast<u64>(size),
                          shared_bytes_for != nullptr ? shared_bytes_for(size) : shared_bytes);
      if (resident * size <= most_resident) continue;
      most_resident = resident * size;
      *threads = size;
      *blocks = resident * multiprocessors();
    }
  });
}

Result cuOccupancyMaxPotentialBlockSizeWithFlags(int* blocks, int* threads, Function* function,
                                                 SharedBytesForBlock shared_bytes_for,
                                                 size_t shared_bytes, int limit,
                                                 unsigned /*flags*/) {
  return cuOccupancyMaxPotentialBlockSize(blocks, threads, function, shared_bytes_for, shared_bytes,
                                          limit);
}

Result cuOccupancyMaxActiveClusters(int* clusters, Function* handle, const LaunchConfig* config) {
  return on_function(__func__, handle, [&](Function& function) {
    given(clusters) = static_cast<int>(resident_clusters(function, given(config)));
  });
}

}  // namespace ptxgen::standin
