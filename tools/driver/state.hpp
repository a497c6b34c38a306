// The stand-in libcuda.so.1: the Driver API's calls, carried out by the interpreter.
//
// It is strict where the real driver is, so that code which passes here has a fair chance there: a
// call needs a current context, handles belong to one, limits hold, and a kernel's fault surfaces
// in a later call and sticks. docs/testing.md lists its settings.
#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <ptxgen/runtime.hpp>
#include <string_view>

#include "cuda/api.hpp"

namespace ptxgen::cuda {

/// Objects whose addresses are their handles.
template <class T>
class Handles {
 public:
  T* add(T object) {
    auto owned = std::make_unique<T>(std::move(object));
    T* handle = owned.get();
    all_.emplace(handle, std::move(owned));
    return handle;
  }
  /// Throws Result::InvalidHandle.
  T& at(T* handle) const {
    if (!all_.contains(handle)) throw Result::InvalidHandle;
    return *handle;
  }
  void remove(T* handle) { all_.erase(&at(handle)); }
  template <class Test>
  void remove_if(Test test) {
    std::erase_if(all_, [&](const auto& entry) { return test(*entry.second); });
  }
  std::size_t size() const { return all_.size(); }

 private:
  std::map<T*, std::unique_ptr<T>> all_;
};

struct OpaqueStream {};

struct OpaqueEvent {
  std::optional<std::chrono::steady_clock::time_point> recorded;
};

struct OpaqueModule {
  Program program;
};

struct OpaqueFunction {
  OpaqueModule* module;
  const Entry* entry;
  std::size_t dynamic_shared_limit;
};

/// A pretended GPU, which is also its primary context.
struct OpaqueContext {
  Version capability;
  int holders = 0;
  Result fault = Result::Success;
  std::map<DevicePointer, Allocation> memory{};
  std::size_t used_bytes = 0;
  Handles<OpaqueStream> streams{};
  Handles<OpaqueEvent> events{};
  Handles<OpaqueModule> modules{};
  Handles<OpaqueFunction> functions{};

  std::size_t shared_bytes_limit() const {
    return Target{10 * capability.major + capability.minor}.shared_bytes_per_block();
  }
  void check_stream(StreamHandle stream) const {
    if (stream != nullptr) streams.at(stream);
  }
};

/// Everything that the stand-in knows. Calls take turns, under one lock.
struct State {
  static State& instance();

  std::mutex mutex;
  Device interpreter = Device::open("cpu");
  int version;
  std::size_t memory_bytes;
  bool is_initialized = false;
  std::vector<OpaqueContext> gpus;

  /// Calls that are to fail: always, as the environment asks, or once.
  std::map<std::string, std::string, std::less<>> always_failing;
  std::map<std::string, Result, std::less<>> failing_once;

  /// These throw the Result that the real driver gives.
  OpaqueContext& gpu(DeviceHandle device);
  static OpaqueContext& current();
  void inject_failure(std::string_view call);

  static std::vector<OpaqueContext*>& context_stack();

 private:
  State();
};

inline void require(bool holds, Result otherwise = Result::InvalidValue) {
  if (!holds) throw otherwise;
}

/// Runs the body of an exported call. The body fails by throwing a Result.
template <class Body>
Result enter(std::string_view call, const Body& body) noexcept {
  try {
    State& state = State::instance();
    const std::scoped_lock lock(state.mutex);
    state.inject_failure(call);
    body(state);
    return Result::Success;
  } catch (Result result) {
    return result;
  } catch (const OutOfMemory&) {
    return Result::OutOfMemory;
  } catch (const Unsupported&) {
    return Result::NotSupported;
  } catch (const ArgumentError&) {
    return Result::InvalidValue;
  } catch (...) {
    return Result::Unknown;
  }
}

/// As enter(), for a call that needs a current context which has not faulted.
template <class Body>
Result in_context(std::string_view call, const Body& body) noexcept {
  return enter(call, [&](State&) { body(State::current()); });
}

// Declaring the calls from the runtime's list holds each definition to its prototype.
#pragma GCC visibility push(default)
extern "C" {
#define PTXGEN_DECLARE(symbol, parameters) Result symbol parameters;
PTXGEN_CUDA_REQUIRED_CALLS(PTXGEN_DECLARE)
PTXGEN_CUDA_OPTIONAL_CALLS(PTXGEN_DECLARE)
#undef PTXGEN_DECLARE

/// For tests: makes the next call of that name fail.
void ptxgenStandInFailOnce(const char* call, int result);
/// For tests: the contexts held and pushed, and the buffers, streams, events and modules in them.
std::size_t ptxgenStandInLiveObjects();
}
#pragma GCC visibility pop

}  // namespace ptxgen::cuda
