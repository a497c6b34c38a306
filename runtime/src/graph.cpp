#include <utility>

#include "backend.hpp"

namespace ptxgen {
namespace {

struct ThreadCapture {
  int device;
  /// Only its GraphCapture owns it, so that none is left behind, whichever thread drops that.
  std::weak_ptr<backend::Queue> queue;
};

thread_local ThreadCapture capture;

}  // namespace

std::shared_ptr<backend::Queue> backend::capturing_queue(int device) {
  return capture.device == device ? capture.queue.lock() : nullptr;
}

void backend::require_no_capture(int device) {
  if (!capturing_queue(device)) return;
  throw ArgumentError(
      "a capture records work without running it, so the host cannot wait for the device, or read "
      "or write its memory, until the capture has ended");
}

GraphCapture::GraphCapture(const Device& device) : device_(device) {
  if (!capture.queue.expired()) throw ArgumentError("this thread is capturing already");
  queue_ = device.backend().begin_capture();
  capture = {device.id(), queue_};
}

GraphCapture::~GraphCapture() = default;

Graph GraphCapture::finish() {
  if (!queue_ || queue_ != capture.queue.lock())
    throw ArgumentError("a capture ends once, and on the thread that began it");
  return {device_, device_.backend().end_capture(*std::exchange(queue_, nullptr))};
}

Graph Device::capture(const std::function<void()>& work) const {
  GraphCapture capture(*this);
  work();
  return capture.finish();
}

bool Device::is_capturing() const { return backend::capturing_queue(id()) != nullptr; }

void Graph::replay(const std::optional<Stream>& stream) const {
  if (device_.is_capturing()) throw ArgumentError("a graph cannot be replayed during a capture");
  recording_->replay(*stream.value_or(device_.default_stream()).queue_on(device_.backend()));
}

}  // namespace ptxgen
