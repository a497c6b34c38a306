// Recording a device's work once, to queue it again at the cost of one launch.
#pragma once

#include <memory>
#include <optional>
#include <ptxgen/runtime/device.hpp>

namespace ptxgen {

namespace backend {
class Recording;
}

/// Work that Device::capture() has recorded: on a GPU, a CUDA graph. Copies share it.
///
/// It keeps its kernels, and all the library's memory that they use. Memory that is somebody
/// else's must outlive it.
class Graph {
 public:
  /// Queues the work, on the same addresses as ever. The default stream is the device's.
  void replay(const std::optional<Stream>& stream = {}) const;

 private:
  friend class GraphCapture;
  Graph(Device device, std::shared_ptr<backend::Recording> recording)
      : device_(std::move(device)), recording_(std::move(recording)) {}

  Device device_;
  std::shared_ptr<backend::Recording> recording_;
};

/// Device::capture() in two halves, for work that is no one function. It must end on the thread
/// that began it, and without finish() it discards the work.
class GraphCapture {
 public:
  /// Throws ArgumentError if the thread is capturing already.
  explicit GraphCapture(const Device& device);
  ~GraphCapture();
  GraphCapture(const GraphCapture&) = delete;
  GraphCapture& operator=(const GraphCapture&) = delete;

  Graph finish();

 private:
  Device device_;
  std::shared_ptr<backend::Queue> queue_;
};

}  // namespace ptxgen
