// Holds our declarations of the Driver API against NVIDIA's header. If it compiles, they agree.
#include <cuda.h>
#include <cudaTypedefs.h>

#include <cstdio>
#include <string_view>
#include <type_traits>

#include "cuda/api.hpp"

// Drivers keep this form of the call, which the header has left for one that older drivers lack.
extern "C" std::remove_pointer_t<PFN_cuStreamGetCaptureInfo_v11030> cuStreamGetCaptureInfo_v2;

namespace {

using namespace ptxgen::cuda;

/// Our type, as cuda.h spells it.
template <class T>
struct Official : std::type_identity<T> {};
template <class T>
using official = typename Official<T>::type;
template <class T>
struct Official<T*> : std::type_identity<official<T>*> {};
template <class T>
struct Official<const T> : std::type_identity<const official<T>> {};
template <class R, class... Parameters>
struct Official<R(Parameters...)> : std::type_identity<official<R>(official<Parameters>...)> {};

#define STANDS_FOR(Ours, Theirs)                         \
  template <>                                            \
  struct Official<Ours> : std::type_identity<Theirs> {}; \
  static_assert(sizeof(Ours) == sizeof(Theirs) &&        \
                alignof(Ours) >= alignof(Theirs))  // NOLINT(bugprone-sizeof-expression)
STANDS_FOR(Result, CUresult);
STANDS_FOR(DeviceAttribute, CUdevice_attribute);
STANDS_FOR(FunctionAttribute, CUfunction_attribute);
STANDS_FOR(JitOption, CUjit_option);
STANDS_FOR(ContextHandle, CUcontext);
STANDS_FOR(ModuleHandle, CUmodule);
STANDS_FOR(FunctionHandle, CUfunction);
STANDS_FOR(StreamHandle, CUstream);
STANDS_FOR(EventHandle, CUevent);
STANDS_FOR(PoolHandle, CUmemoryPool);
STANDS_FOR(LinkHandle, CUlinkState);
STANDS_FOR(GraphHandle, CUgraph);
STANDS_FOR(GraphExecHandle, CUgraphExec);
STANDS_FOR(NodeHandle, CUgraphNode);
STANDS_FOR(UserObjectHandle, CUuserObject);
STANDS_FOR(Copy2d, CUDA_MEMCPY2D);
STANDS_FOR(JitInput, CUjitInputType);
STANDS_FOR(PoolAttribute, CUmemPool_attribute);
STANDS_FOR(PoolProperties, CUmemPoolProps);
STANDS_FOR(CaptureMode, CUstreamCaptureMode);
STANDS_FOR(CaptureStatus, CUstreamCaptureStatus);
STANDS_FOR(LaunchConfig, CUlaunchConfig);
STANDS_FOR(LaunchAttribute, CUlaunchAttribute);
STANDS_FOR(TensorMapBytes, CUtensorMap);
STANDS_FOR(TensorElement, CUtensorMapDataType);
STANDS_FOR(TensorInterleave, CUtensorMapInterleave);
STANDS_FOR(TensorSwizzle, CUtensorMapSwizzle);
STANDS_FOR(TensorPromotion, CUtensorMapL2promotion);
STANDS_FOR(TensorFill, CUtensorMapFloatOOBfill);

// The header renames obsolete symbols by macro. Of ours only one may be, since its successor is
// absent from drivers before 12.8.
#define SPELLING(symbol) #symbol
#define CHECK_CALL(symbol, parameters)                                            \
  static_assert(std::is_same_v<official<Result parameters>, decltype(::symbol)>); \
  static_assert(std::string_view(#symbol) == SPELLING(symbol) ||                  \
                std::string_view(#symbol) == "cuEventElapsedTime");
PTXGEN_CUDA_REQUIRED_CALLS(CHECK_CALL)
PTXGEN_CUDA_OPTIONAL_CALLS(CHECK_CALL)

template <class Ours, class Theirs>
constexpr bool same(Ours ours, Theirs theirs) {
  return static_cast<int>(ours) == static_cast<int>(theirs);
}

#define CHECK_RESULT(name, code, spelling) static_assert(same(Result::name, CUDA_ERROR_##spelling));
PTXGEN_CUDA_RESULTS(CHECK_RESULT)
static_assert(same(Result::Success, CUDA_SUCCESS));
static_assert(same(DeviceAttribute::MultiprocessorCount, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
static_assert(same(DeviceAttribute::MemoryKilohertz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE));
static_assert(same(DeviceAttribute::MemoryBusBits, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH));
static_assert(same(DeviceAttribute::CapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR));
static_assert(same(DeviceAttribute::CapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
static_assert(same(DeviceAttribute::MaxSharedBytesOptIn,
                   CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN));
static_assert(same(FunctionAttribute::MaxDynamicSharedBytes,
                   CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES));
static_assert(same(JitOption::ErrorLog, CU_JIT_ERROR_LOG_BUFFER));
static_assert(same(JitOption::ErrorLogBytes, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES));
static_assert(same(LaunchAttributeId::ClusterDimension, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION));
static_assert(same(LaunchAttributeId::MayStartEarly,
                   CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION));
static_assert(same(DeviceAttribute::HasMemoryPools, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED));
static_assert(same(JitInput::Ptx, CU_JIT_INPUT_PTX));
static_assert(same(PoolAttribute::ReleaseThreshold, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD));
static_assert(same(CaptureMode::Relaxed, CU_STREAM_CAPTURE_MODE_RELAXED));
static_assert(same(CaptureStatus::Active, CU_STREAM_CAPTURE_STATUS_ACTIVE));
static_assert(same(CaptureStatus::Invalidated, CU_STREAM_CAPTURE_STATUS_INVALIDATED));
static_assert(same(kPortableHostMemory, CU_MEMHOSTALLOC_PORTABLE));
static_assert(same(kNonBlockingStream, CU_STREAM_NON_BLOCKING));
static_assert(same(kUntimedEvent, CU_EVENT_DISABLE_TIMING));
static_assert(same(kNoDestructorSync, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
static_assert(same(kMoveUserObject, CU_GRAPH_USER_OBJECT_MOVE));
static_assert(same(MemoryType::Host, CU_MEMORYTYPE_HOST));
static_assert(same(MemoryType::Device, CU_MEMORYTYPE_DEVICE));
static_assert(same(PoolProperties().allocation_type, CU_MEM_ALLOCATION_TYPE_PINNED));
static_assert(same(PoolProperties().location_type, CU_MEM_LOCATION_TYPE_DEVICE));
static_assert(same(TensorElement::U8, CU_TENSOR_MAP_DATA_TYPE_UINT8));
static_assert(same(TensorElement::U16, CU_TENSOR_MAP_DATA_TYPE_UINT16));
static_assert(same(TensorElement::U32, CU_TENSOR_MAP_DATA_TYPE_UINT32));
static_assert(same(TensorElement::S32, CU_TENSOR_MAP_DATA_TYPE_INT32));
static_assert(same(TensorElement::U64, CU_TENSOR_MAP_DATA_TYPE_UINT64));
static_assert(same(TensorElement::S64, CU_TENSOR_MAP_DATA_TYPE_INT64));
static_assert(same(TensorElement::F16, CU_TENSOR_MAP_DATA_TYPE_FLOAT16));
static_assert(same(TensorElement::F32, CU_TENSOR_MAP_DATA_TYPE_FLOAT32));
static_assert(same(TensorElement::F64, CU_TENSOR_MAP_DATA_TYPE_FLOAT64));
static_assert(same(TensorElement::BF16, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16));
static_assert(same(TensorElement::TF32, CU_TENSOR_MAP_DATA_TYPE_TFLOAT32));
static_assert(same(TensorSwizzle::Bytes32, CU_TENSOR_MAP_SWIZZLE_32B));
static_assert(same(TensorSwizzle::Bytes128, CU_TENSOR_MAP_SWIZZLE_128B));
static_assert(same(TensorInterleave::None, CU_TENSOR_MAP_INTERLEAVE_NONE));
static_assert(same(TensorPromotion::Bytes256, CU_TENSOR_MAP_L2_PROMOTION_L2_256B));
static_assert(same(TensorFill::Zeros, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));

static_assert(offsetof(Copy2d, from.type) == offsetof(CUDA_MEMCPY2D, srcMemoryType));
static_assert(offsetof(Copy2d, from.host) == offsetof(CUDA_MEMCPY2D, srcHost));
static_assert(offsetof(Copy2d, to.device) == offsetof(CUDA_MEMCPY2D, dstDevice));
static_assert(offsetof(Copy2d, to.pitch) == offsetof(CUDA_MEMCPY2D, dstPitch));
static_assert(offsetof(Copy2d, rows) == offsetof(CUDA_MEMCPY2D, Height));
static_assert(offsetof(PoolProperties, ordinal) == offsetof(CUmemPoolProps, location.id));
static_assert(offsetof(LaunchAttribute, value) == offsetof(CUlaunchAttribute, value.clusterDim.x));
static_assert(offsetof(LaunchConfig, block) == offsetof(CUlaunchConfig, blockDimX));
static_assert(offsetof(LaunchConfig, shared_bytes) == offsetof(CUlaunchConfig, sharedMemBytes));
static_assert(offsetof(LaunchConfig, stream) == offsetof(CUlaunchConfig, hStream));
static_assert(offsetof(LaunchConfig, attributes) == offsetof(CUlaunchConfig, attrs));
static_assert(offsetof(LaunchConfig, attribute_count) == offsetof(CUlaunchConfig, numAttrs));

}  // namespace

int main() { std::printf("the declarations match cuda.h %d\n", CUDA_VERSION); }
