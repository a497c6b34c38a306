// A libcuda.so.1 with one sm_90 GPU that runs nothing, so that what is timed on it is the caller.
// It has no real memory: a kernel's results cannot be read.
#include <atomic>
#include <cstdio>

#include "cuda/api.hpp"

namespace ptxgen::cuda {
namespace {

constexpr std::size_t kMemoryBytes = std::size_t{80} << 30;

/// An address that no other allocation has had.
Result allocate(DevicePointer* pointer, std::size_t bytes) {
  static std::atomic<DevicePointer> next = DevicePointer{1} << 40;
  if (bytes > kMemoryBytes) return Result::OutOfMemory;
  *pointer = next.fetch_add((bytes + 511) / 512 * 512, std::memory_order_relaxed);
  return Result::Success;
}

template <class T>
Result give(T* place, T value) {
  *place = value;
  return Result::Success;
}

template <class Opaque>
Result give_handle(Opaque** handle) {
  static char anything = 0;
  return give(handle, reinterpret_cast<Opaque*>(&anything));
}

int value_of(DeviceAttribute attribute) {
  switch (attribute) {
    case DeviceAttribute::MultiprocessorCount: return 132;
    case DeviceAttribute::CapabilityMajor: return 9;
    case DeviceAttribute::MaxSharedBytesOptIn: return 227 * 1024;
    case DeviceAttribute::HasMemoryPools: return 1;
    default: return 0;
  }
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

Result cuDriverGetVersion(int* version) { return give(version, 13000); }
Result cuDeviceGetCount(int* count) { return give(count, 1); }
Result cuDeviceGetName(char* name, int length, DeviceHandle /*device*/) {
  std::snprintf(name, static_cast<std::size_t>(length), "a driver that does nothing");
  return Result::Success;
}
Result cuDeviceGetAttribute(int* value, DeviceAttribute attribute, DeviceHandle /*device*/) {
  return give(value, value_of(attribute));
}
Result cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  *free = kMemoryBytes;
  return give(total, kMemoryBytes);
}
Result cuMemAlloc_v2(DevicePointer* pointer, std::size_t bytes) { return allocate(pointer, bytes); }
Result cuMemAllocFromPoolAsync(DevicePointer* pointer, std::size_t bytes, PoolHandle /*pool*/,
                               StreamHandle /*stream*/) {
  return allocate(pointer, bytes);
}
Result cuMemPoolCreate(PoolHandle* pool, const PoolProperties* /*properties*/) {
  return give_handle(pool);
}
Result cuStreamCreate(StreamHandle* stream, unsigned /*flags*/) { return give_handle(stream); }

// Only Triton calls these, and the last few below.
Result cuCtxGetCurrent(void** context) { return give_handle(context); }
/// The first attribute is the most threads of a block.
Result cuFuncGetAttribute(int* value, int attribute, void* /*function*/) {
  return give(value, attribute == 0 ? 1024 : 0);
}
Result cuPointerGetAttribute(DevicePointer* on_device, int /*attribute*/, DevicePointer pointer) {
  return give(on_device, pointer);
}

// These look at no parameter, so they need declare none.
#define PTXGEN_ANSWER(symbol, result) \
  Result symbol() { return Result::result; }
PTXGEN_ANSWER(cuMemHostAlloc, NotSupported)
PTXGEN_ANSWER(cuLinkCreate_v2, NotSupported)
PTXGEN_ANSWER(cuInit, Success)
PTXGEN_ANSWER(cuDeviceGet, Success)
PTXGEN_ANSWER(cuDevicePrimaryCtxRetain, Success)
PTXGEN_ANSWER(cuDevicePrimaryCtxRelease_v2, Success)
PTXGEN_ANSWER(cuCtxPushCurrent_v2, Success)
PTXGEN_ANSWER(cuCtxPopCurrent_v2, Success)
PTXGEN_ANSWER(cuCtxGetDevice, Success)
PTXGEN_ANSWER(cuCtxSynchronize, Success)
PTXGEN_ANSWER(cuMemFree_v2, Success)
PTXGEN_ANSWER(cuMemFreeHost, Success)
PTXGEN_ANSWER(cuMemcpyHtoDAsync_v2, Success)
PTXGEN_ANSWER(cuMemcpyDtoHAsync_v2, Success)
PTXGEN_ANSWER(cuMemcpyDtoDAsync_v2, Success)
PTXGEN_ANSWER(cuMemcpy2DAsync_v2, Success)
PTXGEN_ANSWER(cuMemsetD8Async, Success)
PTXGEN_ANSWER(cuThreadExchangeStreamCaptureMode, Success)
PTXGEN_ANSWER(cuStreamDestroy_v2, Success)
PTXGEN_ANSWER(cuStreamSynchronize, Success)
PTXGEN_ANSWER(cuStreamWaitEvent, Success)
PTXGEN_ANSWER(cuEventCreate, Success)
PTXGEN_ANSWER(cuEventDestroy_v2, Success)
PTXGEN_ANSWER(cuEventRecord, Success)
PTXGEN_ANSWER(cuEventQuery, Success)
PTXGEN_ANSWER(cuEventSynchronize, Success)
PTXGEN_ANSWER(cuEventElapsedTime, Success)
PTXGEN_ANSWER(cuLinkAddData_v2, Success)
PTXGEN_ANSWER(cuLinkComplete, Success)
PTXGEN_ANSWER(cuLinkDestroy, Success)
PTXGEN_ANSWER(cuModuleLoadDataEx, Success)
PTXGEN_ANSWER(cuModuleUnload, Success)
PTXGEN_ANSWER(cuModuleGetFunction, Success)
PTXGEN_ANSWER(cuFuncSetAttribute, Success)
PTXGEN_ANSWER(cuLaunchKernel, Success)
PTXGEN_ANSWER(cuMemPoolDestroy, Success)
PTXGEN_ANSWER(cuMemPoolSetAttribute, Success)
PTXGEN_ANSWER(cuMemPoolTrimTo, Success)
PTXGEN_ANSWER(cuMemFreeAsync, Success)
PTXGEN_ANSWER(cuStreamGetCaptureInfo_v2, Success)
PTXGEN_ANSWER(cuLaunchKernelEx, Success)
PTXGEN_ANSWER(cuTensorMapEncodeTiled, Success)
PTXGEN_ANSWER(cuCtxGetLimit, Success)
PTXGEN_ANSWER(cuCtxSetCurrent, Success)
PTXGEN_ANSWER(cuCtxSetLimit, Success)
PTXGEN_ANSWER(cuFuncSetCacheConfig, Success)
PTXGEN_ANSWER(cuModuleLoadData, Success)
PTXGEN_ANSWER(cuGetErrorString, NotSupported)
#undef PTXGEN_ANSWER
}
#pragma GCC visibility pop

}  // namespace ptxgen::cuda
