#pragma once

#include <chrono>
#include <functional>
#include <memory>

namespace ptxgen {

namespace backend {
class Backend;
class Marker;
class Queue;
}  // namespace backend

/// A point in a stream's work, made by Stream::record(). Copies refer to the same point.
class Event {
 public:
  bool is_done() const;
  void synchronize() const;
  /// The device's time from an earlier event to this one. Waits for both.
  std::chrono::duration<double> since(const Event& earlier) const;

 private:
  friend class Stream;
  Event(int device, std::shared_ptr<backend::Marker> marker)
      : device_(device), marker_(std::move(marker)) {}

  int device_;
  std::shared_ptr<backend::Marker> marker_;
};

/// A queue of work on one device. Copies refer to the same queue, which ends with the last.
///
/// Streams may overlap each other, but each keeps in order with its device's default stream, unless
/// it wraps one that was made non-blocking.
class Stream {
 public:
  void synchronize() const;
  /// Marks the work queued so far.
  Event record() const;
  /// Holds back later work until an event of the same device is done.
  void wait(const Event& event) const;

  /// The CUstream, for other libraries. Null for the default stream and on the CPU.
  void* native() const;

  /// Gives device memory, aligned to 256 bytes, for work on one stream. It goes back with the last
  /// copy of the pointer, which may be before that work has run.
  using Allocator = std::function<std::shared_ptr<void>(std::size_t bytes)>;
  /// The same queue, whose results, temporaries and workspaces come from a framework's allocator
  /// instead of the pool. During a capture they still come from the library, for the graph to keep.
  Stream with_allocator(Allocator allocator) const;

 private:
  friend class Allocation;
  friend class Device;
  friend class Graph;
  friend class PreparedPlan;
  Stream(int device, std::shared_ptr<backend::Queue> queue)
      : device_(device), queue_(std::move(queue)) {}
  /// Where its work goes, which in a capture is elsewhere. Throws ArgumentError if it is another
  /// device's.
  std::shared_ptr<backend::Queue> queue_on(const backend::Backend& device) const;
  std::shared_ptr<void> allocate(backend::Backend& device, std::size_t bytes) const;

  int device_;
  std::shared_ptr<backend::Queue> queue_;
  Allocator allocator_;
};

}  // namespace ptxgen
