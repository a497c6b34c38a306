// The types and constants of the Driver API, as far as the stand-in has them.
//
// They are declared apart from the runtime's, so that a mistake in one is not matched in the other.
// tests/tools/stand_in_header.cpp holds the calls and the structures against cuda.h.
#pragma once

#include <array>
#include <cstddef>
#include <ptxgen/type.hpp>

namespace ptxgen::standin {

// X(Name, code, NAME), where cuda.h says CUDA_ERROR_NAME.
#define PTXGEN_STANDIN_ERRORS(X)                                      \
  X(InvalidValue, 1, INVALID_VALUE)                                   \
  X(OutOfMemory, 2, OUT_OF_MEMORY)                                    \
  X(NotInitialized, 3, NOT_INITIALIZED)                               \
  X(Deinitialized, 4, DEINITIALIZED)                                  \
  X(NoDevice, 100, NO_DEVICE)                                         \
  X(InvalidDevice, 101, INVALID_DEVICE)                               \
  X(InvalidImage, 200, INVALID_IMAGE)                                 \
  X(InvalidContext, 201, INVALID_CONTEXT)                             \
  X(NoBinaryForGpu, 209, NO_BINARY_FOR_GPU)                           \
  X(UnsupportedLimit, 215, UNSUPPORTED_LIMIT)                         \
  X(PeerAccessUnsupported, 217, PEER_ACCESS_UNSUPPORTED)              \
  X(InvalidPtx, 218, INVALID_PTX)                                     \
  X(UnsupportedPtxVersion, 222, UNSUPPORTED_PTX_VERSION)              \
  X(FileNotFound, 301, FILE_NOT_FOUND)                                \
  X(InvalidHandle, 400, INVALID_HANDLE)                               \
  X(IllegalState, 401, ILLEGAL_STATE)                                 \
  X(NotFound, 500, NOT_FOUND)                                         \
  X(NotReady, 600, NOT_READY)                                         \
  X(IllegalAddress, 700, ILLEGAL_ADDRESS)                             \
  X(LaunchOutOfResources, 701, LAUNCH_OUT_OF_RESOURCES)               \
  X(LaunchTimeout, 702, LAUNCH_TIMEOUT)                               \
  X(PeerAccessAlreadyEnabled, 704, PEER_ACCESS_ALREADY_ENABLED)       \
  X(PeerAccessNotEnabled, 705, PEER_ACCESS_NOT_ENABLED)               \
  X(ContextIsDestroyed, 709, CONTEXT_IS_DESTROYED)                    \
  X(Assert, 710, ASSERT)                                              \
  X(HostMemoryAlreadyRegistered, 712, HOST_MEMORY_ALREADY_REGISTERED) \
  X(HostMemoryNotRegistered, 713, HOST_MEMORY_NOT_REGISTERED)         \
  X(MisalignedAddress, 716, MISALIGNED_ADDRESS)                       \
  X(LaunchFailed, 719, LAUNCH_FAILED)                                 \
  X(CooperativeLaunchTooLarge, 720, COOPERATIVE_LAUNCH_TOO_LARGE)     \
  X(NotPermitted, 800, NOT_PERMITTED)                                 \
  X(NotSupported, 801, NOT_SUPPORTED)                                 \
  X(CaptureUnsupported, 900, STREAM_CAPTURE_UNSUPPORTED)              \
  X(CaptureInvalidated, 901, STREAM_CAPTURE_INVALIDATED)              \
  X(CaptureMerge, 902, STREAM_CAPTURE_MERGE)                          \
  X(CaptureUnmatched, 903, STREAM_CAPTURE_UNMATCHED)                  \
  X(CaptureUnjoined, 904, STREAM_CAPTURE_UNJOINED)                    \
  X(CaptureIsolation, 905, STREAM_CAPTURE_ISOLATION)                  \
  X(CaptureImplicit, 906, STREAM_CAPTURE_IMPLICIT)                    \
  X(CapturedEvent, 907, CAPTURED_EVENT)                               \
  X(CaptureWrongThread, 908, STREAM_CAPTURE_WRONG_THREAD)             \
  X(InvalidClusterSize, 912, INVALID_CLUSTER_SIZE)                    \
  X(Unknown, 999, UNKNOWN)

enum class Result : int {
  Success = 0,
#define PTXGEN_ENUMERATOR(name, code, official) name = (code),
  PTXGEN_STANDIN_ERRORS(PTXGEN_ENUMERATOR)
#undef PTXGEN_ENUMERATOR
};

// A handle is the address of one of these.
struct Context;
struct Event;
struct Function;
struct Graph;
struct GraphInstance;
struct Library;
struct LibraryKernel;
struct Link;
struct LoadedModule;
struct Node;
struct Pool;
struct Stream;
struct UserObject;

/// Device and host memory share one address space.
using Address = u64;
using Uuid = std::array<char, 16>;

enum class CaptureMode : int { Global, ThreadLocal, Relaxed };
enum class CaptureStatus : int { None, Active, Invalidated };
enum class NodeType : int { Kernel, Copy, Fill, Host, Allocate = 10, Free };
enum class MemoryType : int { None, Host, Device, Array, Unified };
enum class Lookup : int { Found, NoSuchSymbol, VersionTooLow };

struct MemoryLocation {
  enum class Kind : int { Device = 1 } kind;
  int id;
};

struct PoolProperties {
  enum class Kind : int { Pinned = 1 } kind;
  int shareable_handles;
  MemoryLocation location;
  void* windows_security;
  std::size_t max_bytes;
  std::array<std::byte, 56> reserved;
};

struct Copy2d {
  struct Side {
    std::size_t x_bytes;
    std::size_t y;
    MemoryType type;
    Address host;
    Address device;
    void* array;
    std::size_t pitch;
  };

  Side from;
  Side to;
  std::size_t width_bytes;
  std::size_t height;
};

struct LaunchAttribute {
  enum class Kind : int {
    Cooperative = 2,
    ClusterDimension = 4,
    ProgrammaticSerialization = 6,
    ProgrammaticEvent = 7,
    CompletionEvent = 12,
    DeviceUpdatable = 13
  } kind;
  alignas(8) std::array<unsigned, 16> value;
};

struct LaunchConfig {
  Dim3 grid;
  Dim3 block;
  unsigned shared_bytes;
  Stream* stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

struct ContextParameters {
  void* affinities;
  int affinity_count;
  void* graphics;
};

struct InstantiateParameters {
  u64 flags;
  Stream* upload_stream;
  Node* failed_node;
  int outcome;
};

struct TensorMapBytes {
  std::array<std::byte, 128> opaque;
};

using HostFunction = void (*)(void* data);
using StreamCallback = void (*)(Stream* stream, Result status, void* data);
using SharedBytesForBlock = std::size_t (*)(int threads);

}  // namespace ptxgen::standin
