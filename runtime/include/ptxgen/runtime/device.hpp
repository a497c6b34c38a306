#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <ptxgen/runtime/buffer.hpp>
#include <ptxgen/runtime/program.hpp>
#include <ptxgen/runtime/stream.hpp>
#include <ptxgen/validator.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace ptxgen {

class Graph;

struct DeviceOptions {
  /// Host threads for the interpreter; 0 takes one for each core that the process may use.
  int threads = 0;
  /// What target() gives, in place of the device's own choice. A GPU must be able to run it.
  std::optional<Target> target{};
  /// What the validator looks for before each load. Only an error refuses the module.
  Checks checks = Checks::Cheap;
  /// For every launch that does not say otherwise. "auto" opens the CPU if this asks for anything.
  Inspection inspection{};
  /// Takes what the interpreter's kernels print, one call at a time, in place of standard output.
  std::function<void(std::string_view text)> print{};
  /// How many multiprocessors the CPU reports, so that ops pick the kernels and grids that such a
  /// GPU gets; 0 follows `threads`. "auto" opens the CPU if this is set, and a GPU refuses it.
  /// It also limits the blocks that are resident at once; with 0, a real card of the target does.
  int processors = 0;
  /// The interpreter calls this on the launching thread, about ten times a second while a kernel
  /// runs. If it throws, the launch ends with that exception, and the device stays usable.
  std::function<void()> check_interrupt{};
};

struct MemoryInfo {
  std::size_t total = 0;
  std::size_t free = 0;
};

/// A GPU, or the CPU running the same PTX on an interpreter. A cheap handle, safe to share.
class Device {
 public:
  /// Opens "cpu", "cuda:N", "cuda" or "auto". "cuda" is the GPU whose context is current on this
  /// thread, or else the first. "auto" is what PTXGEN_DEVICE names, or else "cuda" if that is
  /// usable, or else the CPU. No other GPU is touched. Throws NoDevice.
  static Device open(std::string_view name = "auto", const DeviceOptions& options = {});
  /// Devices are numbered with the GPUs first and the CPU last, so there is always one.
  static Device open(int index, const DeviceOptions& options = {});
  static int count();

  /// "cpu" or "cuda:N", as open() takes it.
  const std::string& label() const;
  /// The product's name.
  const std::string& name() const;
  bool is_gpu() const;
  /// The GPU's number, or -1 for the CPU.
  int id() const;
  /// The compute capability. The CPU reports that of its target.
  Version capability() const;
  /// The target to generate kernels for.
  Target target() const;
  /// The count of multiprocessors. Unless its options give one, the CPU counts its host threads,
  /// or as sm_90a two for each, since a thread runs a whole cluster.
  int processors() const;
  MemoryInfo memory() const;
  /// The peak of a GPU's memory, in bytes a second. The CPU gives 0.
  double bandwidth() const;
  /// What it was opened with.
  const DeviceOptions& options() const;
  /// Why "auto" gave the CPU; empty for a device that came any other way.
  const std::string& fallback_reason() const;

  /// Uninitialised memory. Throws OutOfMemory.
  Allocation allocate_bytes(std::size_t bytes) const;
  template <class T>
  Buffer<T> allocate(std::size_t count) const {
    return Buffer<T>(allocate_bytes(detail::bytes_in<T>(count)));
  }
  /// The same from the GPU's pool, or from the stream's own allocator, without waiting. Pooled
  /// memory may be used on any stream or in a graph, and goes back once they are done with it.
  Allocation allocate_bytes(std::size_t bytes, const Stream& stream) const;
  template <class T>
  Buffer<T> allocate(std::size_t count, const Stream& stream) const {
    return Buffer<T>(allocate_bytes(detail::bytes_in<T>(count), stream));
  }
  /// Waits for the device, and gives what the pool is not using back to the driver.
  void trim_pool() const;

  /// Uninitialised host memory for asynchronous copies. Throws OutOfMemory.
  template <class T>
  PinnedBuffer<T> allocate_pinned(std::size_t count) const {
    return {pinned_bytes(detail::bytes_in<T>(count)), count};
  }

  /// A buffer with a copy of a vector, an array or a span.
  template <class Values>
  auto upload(const Values& values) const {
    auto buffer = allocate<std::remove_cvref_t<decltype(*std::data(values))>>(std::size(values));
    buffer.upload(values);
    return buffer;
  }

  /// Somebody else's memory, which must outlive the result and is not freed with it. On the CPU it
  /// is host memory, which kernels may then reach.
  Allocation borrow(void* data, std::size_t bytes) const;
  /// The same for memory that must not be written. On the CPU, a kernel that tries faults.
  Allocation borrow_read_only(const void* data, std::size_t bytes) const;
  /// Keeps an owner of that many bytes until all the device's work so far is done, for memory that
  /// other libraries have used on streams of their own. It does not wait.
  void keep_until_idle(std::shared_ptr<const void> owner, std::size_t bytes) const;

  /// Validates, and compiles for this device. Throws JitError or Unsupported.
  Program load(const Kernel& kernel) const;
  Program load(const Module& module) const;

  const Stream& default_stream() const;
  Stream create_stream() const;
  /// Somebody else's CUstream on this GPU, or null, CU_STREAM_LEGACY or CU_STREAM_PER_THREAD. It
  /// must outlive the result, and all that is allocated on it. The CPU takes only null.
  Stream wrap_stream(void* native) const;
  /// Waits for all streams. Throws KernelFault if a kernel has failed.
  void synchronize() const;

  /// Records what `work` queues from this thread on any of the device's streams, in that order, and
  /// runs none of it. Whatever would wait for the device throws ArgumentError meanwhile.
  Graph capture(const std::function<void()>& work) const;
  /// Whether this thread is in such a capture.
  bool is_capturing() const;

  /// Equal devices can use each other's memory, whatever options they were opened with.
  bool operator==(const Device& other) const { return id() == other.id(); }

 private:
  friend Graph;
  friend class GraphCapture;
  friend Program;
  friend class PreparedPlan;
  struct Contents;
  Device(std::shared_ptr<backend::Backend> backend, const DeviceOptions& options,
         std::string fallback_reason = {});
  backend::Backend& backend() const;
  Allocation borrow(void* data, std::size_t bytes, bool is_read_only) const;
  std::shared_ptr<void> pinned_bytes(std::size_t bytes) const;

  std::shared_ptr<const Contents> contents_;
};

}  // namespace ptxgen
