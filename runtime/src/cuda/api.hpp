// The part of the CUDA Driver API that the runtime uses, declared here so that building needs no
// toolkit. Where cuda.h is installed, tests/runtime/cuda_header_test.cpp holds this against it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ptxgen::cuda {

// X(Name, code, NAME), where cuda.h says CUDA_ERROR_NAME. The toolkit's stub library
// cannot name errors, so the names are ours.
#define PTXGEN_CUDA_RESULTS(X)                                       \
  X(InvalidValue, 1, INVALID_VALUE)                                  \
  X(OutOfMemory, 2, OUT_OF_MEMORY)                                   \
  X(NotInitialized, 3, NOT_INITIALIZED)                              \
  X(Deinitialized, 4, DEINITIALIZED)                                 \
  X(StubLibrary, 34, STUB_LIBRARY)                                   \
  X(DeviceUnavailable, 46, DEVICE_UNAVAILABLE)                       \
  X(NoDevice, 100, NO_DEVICE)                                        \
  X(InvalidDevice, 101, INVALID_DEVICE)                              \
  X(InvalidImage, 200, INVALID_IMAGE)                                \
  X(InvalidContext, 201, INVALID_CONTEXT)                            \
  X(NoBinaryForGpu, 209, NO_BINARY_FOR_GPU)                          \
  X(InvalidPtx, 218, INVALID_PTX)                                    \
  X(JitCompilerNotFound, 221, JIT_COMPILER_NOT_FOUND)                \
  X(UnsupportedPtxVersion, 222, UNSUPPORTED_PTX_VERSION)             \
  X(JitCompilationDisabled, 223, JIT_COMPILATION_DISABLED)           \
  X(Contained, 226, CONTAINED)                                       \
  X(InvalidHandle, 400, INVALID_HANDLE)                              \
  X(NotFound, 500, NOT_FOUND)                                        \
  X(NotReady, 600, NOT_READY)                                        \
  X(IllegalAddress, 700, ILLEGAL_ADDRESS)                            \
  X(LaunchOutOfResources, 701, LAUNCH_OUT_OF_RESOURCES)              \
  X(LaunchTimeout, 702, LAUNCH_TIMEOUT)                              \
  X(Assert, 710, ASSERT)                                             \
  X(HardwareStackError, 714, HARDWARE_STACK_ERROR)                   \
  X(IllegalInstruction, 715, ILLEGAL_INSTRUCTION)                    \
  X(MisalignedAddress, 716, MISALIGNED_ADDRESS)                      \
  X(InvalidAddressSpace, 717, INVALID_ADDRESS_SPACE)                 \
  X(InvalidPc, 718, INVALID_PC)                                      \
  X(LaunchFailed, 719, LAUNCH_FAILED)                                \
  X(TensorMemoryLeak, 721, TENSOR_MEMORY_LEAK)                       \
  X(NotSupported, 801, NOT_SUPPORTED)                                \
  X(SystemNotReady, 802, SYSTEM_NOT_READY)                           \
  X(SystemDriverMismatch, 803, SYSTEM_DRIVER_MISMATCH)               \
  X(CompatNotSupportedOnDevice, 804, COMPAT_NOT_SUPPORTED_ON_DEVICE) \
  X(MpsConnectionFailed, 805, MPS_CONNECTION_FAILED)                 \
  X(StreamCaptureUnsupported, 900, STREAM_CAPTURE_UNSUPPORTED)       \
  X(StreamCaptureInvalidated, 901, STREAM_CAPTURE_INVALIDATED)       \
  X(StreamCaptureImplicit, 906, STREAM_CAPTURE_IMPLICIT)             \
  X(Unknown, 999, UNKNOWN)

enum class Result : int {
  Success = 0,
#define PTXGEN_ENUMERATOR(name, code, official) name = (code),
  PTXGEN_CUDA_RESULTS(PTXGEN_ENUMERATOR)
#undef PTXGEN_ENUMERATOR
};

enum class DeviceAttribute : int {
  MultiprocessorCount = 16,
  MemoryKilohertz = 36,
  MemoryBusBits = 37,
  CapabilityMajor = 75,
  CapabilityMinor = 76,
  MaxSharedBytesOptIn = 97,
  HasMemoryPools = 115,
};
enum class FunctionAttribute : int { MaxDynamicSharedBytes = 8 };
enum class JitOption : int { ErrorLog = 5, ErrorLogBytes = 6 };
enum class MemoryType : int { Host = 1, Device = 2 };
enum class JitInput : int { Ptx = 1 };
enum class PoolAttribute : int { ReleaseThreshold = 4 };
enum class CaptureMode : int { Global, ThreadLocal, Relaxed };
enum class CaptureStatus : int { None, Active, Invalidated };
enum class LaunchAttributeId : int { ClusterDimension = 4, MayStartEarly = 6 };
enum class TensorElement : int {
  U8 = 0,
  U16 = 1,
  U32 = 2,
  S32 = 3,
  U64 = 4,
  S64 = 5,
  F16 = 6,
  F32 = 7,
  F64 = 8,
  BF16 = 9,
  TF32 = 11
};
enum class TensorSwizzle : int { None, Bytes32, Bytes64, Bytes128 };
enum class TensorInterleave : int { None };
enum class TensorPromotion : int { None, Bytes64, Bytes128, Bytes256 };
enum class TensorFill : int { Zeros };

using DeviceHandle = int;
using DevicePointer = unsigned long long;
using ContextHandle = struct OpaqueContext*;
using ModuleHandle = struct OpaqueModule*;
using FunctionHandle = struct OpaqueFunction*;
using StreamHandle = struct OpaqueStream*;
using EventHandle = struct OpaqueEvent*;
using PoolHandle = struct OpaquePool*;
using LinkHandle = struct OpaqueLink*;
using GraphHandle = struct OpaqueGraph*;
using GraphExecHandle = struct OpaqueGraphExec*;
using NodeHandle = struct OpaqueNode*;
using UserObjectHandle = struct OpaqueUserObject*;

/// The handles that name the default stream, as null does, and each thread's own.
constexpr std::uintptr_t kLegacyStream = 1;
constexpr std::uintptr_t kPerThreadStream = 2;
/// Makes host memory pinned for every context.
constexpr unsigned kPortableHostMemory = 1;
constexpr unsigned kNonBlockingStream = 1;
constexpr unsigned kUntimedEvent = 2;
/// The one flag that a user object has: nothing can wait for its destructor.
constexpr unsigned kNoDestructorSync = 1;
/// Gives a graph the caller's own reference to a user object.
constexpr unsigned kMoveUserObject = 1;

struct Copy2d {
  struct Side {
    std::size_t unused_corner[2]{};
    MemoryType type = MemoryType::Host;
    const void* host = nullptr;
    DevicePointer device = 0;
    void* unused_array = nullptr;
    std::size_t pitch = 0;
  };

  Side from;
  Side to;
  std::size_t row_bytes;
  std::size_t rows;
};

struct PoolProperties {
  int allocation_type = 1;  ///< pinned
  int shared_handle_types = 0;
  int location_type = 1;  ///< a device
  int ordinal = 0;
  alignas(8) std::byte unused[72]{};
};

struct LaunchAttribute {
  LaunchAttributeId id;
  alignas(8) unsigned value[16];
};

struct LaunchConfig {
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  StreamHandle stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

struct alignas(128) TensorMapBytes {
  std::byte opaque[128];
};

// X(symbol, parameters). Each returns a Result. A name without its _v2 is an obsolete interface.
// clang-format off
#define PTXGEN_CUDA_REQUIRED_CALLS(X)                                                             \
  X(cuInit, (unsigned flags))                                                                     \
  X(cuDriverGetVersion, (int* version))                                                           \
  X(cuDeviceGetCount, (int* count))                                                               \
  X(cuDeviceGet, (DeviceHandle* device, int ordinal))                                             \
  X(cuDeviceGetName, (char* name, int length, DeviceHandle device))                               \
  X(cuDeviceGetAttribute, (int* value, DeviceAttribute attribute, DeviceHandle device))           \
  X(cuDevicePrimaryCtxRetain, (ContextHandle* context, DeviceHandle device))                      \
  X(cuDevicePrimaryCtxRelease_v2, (DeviceHandle device))                                          \
  X(cuCtxPushCurrent_v2, (ContextHandle context))                                                 \
  X(cuCtxPopCurrent_v2, (ContextHandle* context))                                                 \
  X(cuCtxGetDevice, (DeviceHandle* device))                                                       \
  X(cuCtxSynchronize, ())                                                                         \
  X(cuMemGetInfo_v2, (std::size_t* free, std::size_t* total))                                     \
  X(cuMemAlloc_v2, (DevicePointer* pointer, std::size_t bytes))                                   \
  X(cuMemFree_v2, (DevicePointer pointer))                                                        \
  X(cuMemHostAlloc, (void** pointer, std::size_t bytes, unsigned flags))                          \
  X(cuMemFreeHost, (void* pointer))                                                               \
  X(cuMemcpyHtoDAsync_v2, (DevicePointer to, const void* from, std::size_t bytes,                 \
                           StreamHandle stream))                                                  \
  X(cuMemcpyDtoHAsync_v2, (void* to, DevicePointer from, std::size_t bytes, StreamHandle stream)) \
  X(cuMemcpyDtoDAsync_v2, (DevicePointer to, DevicePointer from, std::size_t bytes,               \
                           StreamHandle stream))                                                  \
  X(cuMemcpy2DAsync_v2, (const Copy2d* copy, StreamHandle stream))                                \
  X(cuMemsetD8Async, (DevicePointer to, unsigned char value, std::size_t bytes,                   \
                      StreamHandle stream))                                                       \
  X(cuThreadExchangeStreamCaptureMode, (CaptureMode* mode))                                       \
  X(cuStreamCreate, (StreamHandle* stream, unsigned flags))                                       \
  X(cuStreamDestroy_v2, (StreamHandle stream))                                                    \
  X(cuStreamSynchronize, (StreamHandle stream))                                                   \
  X(cuStreamWaitEvent, (StreamHandle stream, EventHandle event, unsigned flags))                  \
  X(cuEventCreate, (EventHandle* event, unsigned flags))                                          \
  X(cuEventDestroy_v2, (EventHandle event))                                                       \
  X(cuEventRecord, (EventHandle event, StreamHandle stream))                                      \
  X(cuEventQuery, (EventHandle event))                                                            \
  X(cuEventSynchronize, (EventHandle event))                                                      \
  X(cuEventElapsedTime, (float* milliseconds, EventHandle start, EventHandle end))                \
  X(cuLinkCreate_v2, (unsigned count, JitOption* options, void** values, LinkHandle* link))       \
  X(cuLinkAddData_v2, (LinkHandle link, JitInput type, void* data, std::size_t bytes,             \
                       const char* name, unsigned count, JitOption* options, void** values))      \
  X(cuLinkComplete, (LinkHandle link, void** image, std::size_t* bytes))                          \
  X(cuLinkDestroy, (LinkHandle link))                                                             \
  X(cuModuleLoadDataEx, (ModuleHandle* module, const void* image, unsigned count,                 \
                         JitOption* options, void** values))                                      \
  X(cuModuleUnload, (ModuleHandle module))                                                        \
  X(cuModuleGetFunction, (FunctionHandle* function, ModuleHandle module, const char* name))       \
  X(cuFuncSetAttribute, (FunctionHandle function, FunctionAttribute attribute, int value))        \
  X(cuLaunchKernel, (FunctionHandle function, unsigned grid_x, unsigned grid_y, unsigned grid_z,  \
                     unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes, \
                     StreamHandle stream, void** parameters, void** extra))

// Drivers before CUDA 11.4 lack the calls for pools and captures, and those before 12 the last two.
#define PTXGEN_CUDA_OPTIONAL_CALLS(X)                                                             \
  X(cuMemPoolCreate, (PoolHandle* pool, const PoolProperties* properties))                        \
  X(cuMemPoolDestroy, (PoolHandle pool))                                                          \
  X(cuMemPoolSetAttribute, (PoolHandle pool, PoolAttribute attribute, void* value))               \
  X(cuMemPoolTrimTo, (PoolHandle pool, std::size_t kept_bytes))                                   \
  X(cuMemAllocFromPoolAsync, (DevicePointer* pointer, std::size_t bytes, PoolHandle pool,         \
                              StreamHandle stream))                                               \
  X(cuMemFreeAsync, (DevicePointer pointer, StreamHandle stream))                                 \
  X(cuStreamGetCaptureInfo_v2, (StreamHandle stream, CaptureStatus* status, std::uint64_t* id,    \
                                GraphHandle* graph, const NodeHandle** leaves,                    \
                                std::size_t* leaf_count))                                         \
  X(cuStreamBeginCapture_v2, (StreamHandle stream, CaptureMode mode))                             \
  X(cuStreamEndCapture, (StreamHandle stream, GraphHandle* graph))                                \
  X(cuGraphDestroy, (GraphHandle graph))                                                          \
  X(cuGraphInstantiateWithFlags, (GraphExecHandle* executable, GraphHandle graph,                 \
                                  unsigned long long flags))                                      \
  X(cuGraphLaunch, (GraphExecHandle executable, StreamHandle stream))                             \
  X(cuGraphExecDestroy, (GraphExecHandle executable))                                             \
  X(cuUserObjectCreate, (UserObjectHandle* object, void* data, void (*destroy)(void*),            \
                         unsigned references, unsigned flags))                                    \
  X(cuUserObjectRelease, (UserObjectHandle object, unsigned references))                          \
  X(cuGraphRetainUserObject, (GraphHandle graph, UserObjectHandle object, unsigned references,    \
                              unsigned flags))                                                    \
  X(cuLaunchKernelEx, (const LaunchConfig* config, FunctionHandle function, void** parameters,    \
                       void** extra))                                                             \
  X(cuTensorMapEncodeTiled, (TensorMapBytes* map, TensorElement element, std::uint32_t rank,      \
                             void* data, const std::uint64_t* dims, const std::uint64_t* strides, \
                             const std::uint32_t* box, const std::uint32_t* element_strides,      \
                             TensorInterleave interleave, TensorSwizzle swizzle,                  \
                             TensorPromotion promotion, TensorFill fill))
// clang-format on

/// The driver's entry points.
struct Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define PTXGEN_POINTER(symbol, parameters) Result(*symbol) parameters = nullptr;
  PTXGEN_CUDA_REQUIRED_CALLS(PTXGEN_POINTER)
  PTXGEN_CUDA_OPTIONAL_CALLS(PTXGEN_POINTER)
#undef PTXGEN_POINTER
};

}  // namespace ptxgen::cuda
