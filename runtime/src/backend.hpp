// The one interface behind which the CUDA driver and the interpreter stand.
// Callers have checked sizes, launch limits and parameters; a backend only carries things out.
#pragma once

#include <memory>
#include <ptxgen/runtime.hpp>
#include <span>

#include "packed_launch.hpp"

namespace ptxgen::backend {

class Marker {
 public:
  virtual ~Marker() = default;
  virtual bool is_done() = 0;
  virtual void synchronize() = 0;
  /// Both markers are done, and belong to one device.
  virtual double seconds_since(Marker& earlier) = 0;
};

/// Stretches of device memory, evenly spaced. On the host they follow each other with no gaps.
struct Rows {
  /// The most that a GPU's copy takes.
  static constexpr std::size_t kMaxPitch = INT32_MAX;

  u64 address;
  std::size_t bytes;  ///< of each
  std::size_t count = 1;
  std::size_t pitch = bytes;  ///< at least `bytes`
};

class Queue {
 public:
  virtual ~Queue() = default;
  virtual void synchronize() = 0;
  virtual std::shared_ptr<Marker> record() = 0;
  virtual void wait(Marker& marker) = 0;
  virtual void* native() = 0;
  virtual bool is_capturing() { return false; }

  // No size is zero.
  virtual void fill(u64 address, std::size_t bytes, std::byte value) = 0;
  virtual void write(const Rows& to, const std::byte* source) = 0;
  virtual void read(const Rows& from, std::byte* destination) = 0;
  virtual void copy(u64 to, u64 from, std::size_t bytes) = 0;
};

/// What a queue has captured.
class Recording {
 public:
  virtual ~Recording() = default;
  virtual void replay(Queue& queue) = 0;
};

/// The queue that takes all of this thread's work for a device, during a GraphCapture; else null.
std::shared_ptr<Queue> capturing_queue(int device);
/// Throws ArgumentError if there is one.
void require_no_capture(int device);

class Backend;
struct Zeros {
  u64 address;
  bool follows_memset;
};
/// Memory for one launch of that capture, which is zero when each replay comes to it.
Zeros zeros_in_capture(Backend& device, std::size_t bytes);

/// Throws Unsupported if anything is asked, which a GPU cannot do.
inline void require_uninspected(const Inspection& inspection, std::string_view gpu) {
  if (!inspection.is_on()) return;
  throw Unsupported(
      std::string(gpu) +
      " cannot sanitize, profile, limit or perturb a launch: only the cpu device can");
}

class Executable : public std::enable_shared_from_this<Executable> {
 public:
  virtual ~Executable() = default;
  /// The most shared memory, static and dynamic together, that a block of it can have.
  virtual std::size_t shared_bytes_limit() const = 0;
  /// Throws Unsupported if the device cannot run this one of the module's entries.
  virtual void require_runnable(std::size_t /*entry*/) const {}
  virtual void launch(const PackedLaunch& launch, Queue& queue) = 0;
};

/// Memory whose address is the pointer, and which goes back with the last copy.
using Memory = std::shared_ptr<void>;

inline Memory unowned(void* data) { return {Memory(), data}; }

/// What a module was given as.
enum class Source : std::uint8_t { Kernel, BareModule };

class Backend {
 public:
  struct Info {
    int id = -1;
    std::string label;
    std::string name;
    Version capability;
    Target target;
    int processors = 1;
  };

  virtual ~Backend() = default;
  virtual const Info& info() const = 0;
  virtual MemoryInfo memory() = 0;
  virtual double bandwidth() { return 0; }

  // No size is zero.
  virtual Memory allocate(std::size_t bytes) = 0;
  virtual Memory allocate_on(const std::shared_ptr<Queue>& queue, std::size_t bytes) = 0;
  virtual Memory allocate_pinned(std::size_t bytes) = 0;
  /// Tells the device of memory that it did not allocate.
  virtual Memory borrow(void* data, std::size_t bytes, bool is_read_only) = 0;
  virtual void keep_until_idle(std::shared_ptr<const void> owner, std::size_t bytes) = 0;
  virtual void trim_pool() = 0;

  virtual std::shared_ptr<Queue> default_queue() = 0;
  virtual std::shared_ptr<Queue> create_queue() = 0;
  virtual std::shared_ptr<Queue> wrap_queue(void* native) = 0;
  virtual void synchronize() = 0;
  /// A queue that records its work, and discards it if it is dropped before end_capture().
  virtual std::shared_ptr<Queue> begin_capture() = 0;
  virtual std::shared_ptr<Recording> end_capture(Queue& queue) = 0;

  virtual std::unique_ptr<Executable> load(const Module& module, Source source) = 0;
  /// The map is valid, and its strides are given. `address` stands in for that of its data.
  virtual EncodedTensorMap encode(const TensorMap& map, u64 address) = 0;
};

/// Makes a transfer after all the device's work, since some streams do not hold up the default one.
template <class Transfer>
void transfer_now(Backend& device, const Transfer& transfer) {
  require_no_capture(device.info().id);
  device.synchronize();
  const std::shared_ptr<Queue> queue = device.default_queue();
  transfer(*queue);
  queue->synchronize();
}

}  // namespace ptxgen::backend
