// Initialisation, and what the pretended GPUs say of themselves.
#include <fmt/format.h>

#include "cpu/card.hpp"
#include "launch/limits.hpp"
#include "state.hpp"
#include "support/stand_in_log.hpp"

namespace ptxgen::standin {
namespace {

constexpr int kLastAttribute = 147;

void copy_text(std::string_view text, char* place, int capacity) {
  require(place != nullptr && capacity > 0);
  place[text.copy(place, static_cast<std::size_t>(capacity) - 1)] = '\0';
}

/// By the numbers of CUdevice_attribute. A feature or a limit that is not here is 0.
u64 attribute_of(const Gpu& gpu, int attribute) {
  const cpu::Multiprocessor processor(gpu.target());
  const auto count = [](int value) { return static_cast<u64>(value); };
  switch (attribute) {
    case 1: return kMaxThreadsPerBlock;
    case 2: return kMaxBlock.x;
    case 3: return kMaxBlock.y;
    case 4: return kMaxBlock.z;
    case 5: return kMaxGrid.x;
    case 6: return kMaxGrid.y;
    case 7: return kMaxGrid.z;
    case 8: return kMaxStaticSharedBytes;
    case 9:   // TOTAL_CONSTANT_MEMORY
    case 12:  // MAX_REGISTERS_PER_BLOCK
    case 82:  // MAX_REGISTERS_PER_MULTIPROCESSOR
      return 65536;
    case 10: return kWarpSize;
    case 11: return INT32_MAX;  // MAX_PITCH
    case 13:                    // CLOCK_RATE
    case 36:                    // MEMORY_CLOCK_RATE
      return 1'000'000;
    case 14:  // TEXTURE_ALIGNMENT
    case 37:  // GLOBAL_MEMORY_BUS_WIDTH
      return 256;
    case 16: return count(State::instance().settings.processors);  // MULTIPROCESSOR_COUNT
    case 33: return count(gpu.ordinal + 1);                        // PCI_BUS_ID
    case 38: return u64{4} << 20;                                  // L2_CACHE_SIZE
    case 39: return count(processor.threads);
    case 75: return count(gpu.capability.major);
    case 76: return count(gpu.capability.minor);
    case 81: return processor.shared_bytes;
    case 87: return 2;  // SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO
    case 97: return gpu.target().shared_bytes_per_block();
    case 106: return count(processor.blocks);
    case 111: return processor.reserved_shared_bytes;
    case 15:   // GPU_OVERLAP
    case 19:   // CAN_MAP_HOST_MEMORY
    case 31:   // CONCURRENT_KERNELS
    case 40:   // ASYNC_ENGINE_COUNT
    case 41:   // UNIFIED_ADDRESSING
    case 78:   // STREAM_PRIORITIES_SUPPORTED
    case 83:   // MANAGED_MEMORY
    case 89:   // CONCURRENT_MANAGED_ACCESS
    case 91:   // CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM
    case 95:   // COOPERATIVE_LAUNCH
    case 99:   // HOST_REGISTER_SUPPORTED
    case 115:  // MEMORY_POOLS_SUPPORTED
      return 1;
    case 120:  // CLUSTER_LAUNCH
    case 127:  // TENSOR_MAP_ACCESS_SUPPORTED
      return gpu.capability.major >= 9 ? 1 : 0;
    default: require(attribute >= 1 && attribute <= kLastAttribute); return 0;
  }
}

}  // namespace

Result cuInit(unsigned flags) {
  return enter_early(__func__, [&](State& state) {
    if (!state.is_initialized) state.log(kInitLine);
    require(flags == 0);
    require(!state.gpus.empty(), Result::NoDevice);
    state.is_initialized = true;
  });
}

Result cuDriverGetVersion(int* version) {
  return enter_early(__func__, [&](State& state) { given(version) = state.settings.version; });
}

Result cuDeviceGetCount(int* count) {
  return enter(__func__, [&](State& state) { given(count) = static_cast<int>(state.gpus.size()); });
}

Result cuDeviceGet(int* device, int ordinal) {
  return enter(__func__, [&](State& state) { given(device) = state.gpu(ordinal).ordinal; });
}

Result cuDeviceGetName(char* name, int capacity, int device) {
  return enter(__func__, [&](State& state) {
    copy_text(fmt::format("ptxgen stand-in for a {} GPU", state.gpu(device).capability.text()),
              name, capacity);
  });
}

Result cuDeviceGetUuid_v2(Uuid* uuid, int device) {
  return enter(__func__, [&](State& state) {
    fmt::format("ptxgen-gpu-{:05}", state.gpu(device).ordinal)
        .copy(given(uuid).data(), sizeof(Uuid));
  });
}

Result cuDeviceGetPCIBusId(char* id, int capacity, int device) {
  return enter(__func__, [&](State& state) {
    copy_text(fmt::format("0000:{:02X}:00.0", state.gpu(device).ordinal + 1), id, capacity);
  });
}

Result cuDeviceTotalMem_v2(size_t* bytes, int device) {
  return enter(__func__, [&](State& state) {
    state.gpu(device);
    given(bytes) = state.settings.memory_bytes;
  });
}

Result cuDeviceGetAttribute(int* value, int attribute, int device) {
  return enter(__func__, [&](State& state) {
    given(value) = static_cast<int>(attribute_of(state.gpu(device), attribute));
  });
}

Result cuDeviceComputeCapability(int* major, int* minor, int device) {
  return enter(__func__, [&](State& state) {
    given(major) = state.gpu(device).capability.major;
    given(minor) = state.gpu(device).capability.minor;
  });
}

Result cuDeviceCanAccessPeer(int* can, int device, int peer) {
  return enter(__func__,
               [&](State& state) { given(can) = &state.gpu(device) != &state.gpu(peer); });
}

}  // namespace ptxgen::standin
