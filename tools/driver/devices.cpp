// Initialisation, devices and contexts.
#include <fmt/format.h>

#include "driver/state.hpp"

namespace ptxgen::cuda {

Result cuInit(unsigned flags) {
  return enter(__func__, [&](State& state) {
    require(flags == 0);
    require(!state.gpus.empty(), Result::NoDevice);
    state.is_initialized = true;
  });
}

Result cuDriverGetVersion(int* version) {
  return enter(__func__, [&](const State& state) { *version = state.version; });
}

Result cuDeviceGetCount(int* count) {
  return enter(__func__, [&](const State& state) {
    require(state.is_initialized, Result::NotInitialized);
    *count = static_cast<int>(state.gpus.size());
  });
}

Result cuDeviceGet(DeviceHandle* device, int ordinal) {
  return enter(__func__, [&](State& state) {
    state.gpu(ordinal);
    *device = ordinal;
  });
}

Result cuDeviceGetName(char* name, int length, DeviceHandle device) {
  return enter(__func__, [&](State& state) {
    require(length > 0);
    const std::string text =
        fmt::format("ptxgen stand-in for a {} GPU", state.gpu(device).capability.text());
    name[text.copy(name, static_cast<std::size_t>(length) - 1)] = '\0';
  });
}

Result cuDeviceGetAttribute(int* value, DeviceAttribute attribute, DeviceHandle device) {
  return enter(__func__, [&](State& state) {
    const OpaqueContext& gpu = state.gpu(device);
    switch (attribute) {
      case DeviceAttribute::MultiprocessorCount: *value = state.interpreter.processors(); break;
      case DeviceAttribute::CapabilityMajor: *value = gpu.capability.major; break;
      case DeviceAttribute::CapabilityMinor: *value = gpu.capability.minor; break;
      case DeviceAttribute::MaxSharedBytesOptIn:
        *value = static_cast<int>(gpu.shared_bytes_limit());
        break;
      default: throw Result::NotSupported;
    }
  });
}

Result cuDevicePrimaryCtxRetain(ContextHandle* context, DeviceHandle device) {
  return enter(__func__, [&](State& state) {
    *context = &state.gpu(device);
    ++(*context)->holders;
  });
}

Result cuDevicePrimaryCtxRelease_v2(DeviceHandle device) {
  return enter(__func__, [&](State& state) {
    OpaqueContext& gpu = state.gpu(device);
    require(gpu.holders > 0, Result::InvalidContext);
    // The last release destroys the context, with all that is in it.
    if (--gpu.holders == 0) gpu = {gpu.capability};
  });
}

Result cuCtxPushCurrent_v2(ContextHandle context) {
  return enter(__func__, [&](const State&) {
    require(context != nullptr && context->holders > 0, Result::InvalidContext);
    State::context_stack().push_back(context);
  });
}

Result cuCtxPopCurrent_v2(ContextHandle* context) {
  return enter(__func__, [&](const State&) {
    std::vector<OpaqueContext*>& stack = State::context_stack();
    require(!stack.empty(), Result::InvalidContext);
    if (context != nullptr) *context = stack.back();
    stack.pop_back();
  });
}

Result cuCtxSynchronize() {
  return in_context(__func__, [](const OpaqueContext&) {});
}

}  // namespace ptxgen::cuda
