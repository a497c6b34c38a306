#include <algorithm>
#include <utility>

#include "backend.hpp"

namespace ptxgen {
namespace {

/// One memset clears this much, for many launches.
constexpr std::size_t kZerosAtOnce = std::size_t{64} << 10;

struct Capture {
  int device;
  std::shared_ptr<backend::Queue> queue;
  /// All are held to the end, or the pool would give them to later work.
  std::vector<backend::Memory> zeros{};
  std::size_t spare_zeros = 0;
};

/// Only its GraphCapture owns it, so that none is left behind, whichever thread drops that.
thread_local std::weak_ptr<Capture> of_thread;

}  // namespace

std::shared_ptr<backend::Queue> backend::capturing_queue(int device) {
  const std::shared_ptr<Capture> capture = of_thread.lock();
  return capture && capture->device == device ? capture->queue : nullptr;
}

backend::Zeros backend::zeros_in_capture(Backend& device, std::size_t bytes) {
  const std::shared_ptr<Capture> capture = of_thread.lock();
  bytes = round_up(bytes, WorkspacePointer::kAlignment);
  const bool needs_memset = bytes > capture->spare_zeros;
  if (needs_memset) {
    capture->spare_zeros = std::max(bytes, kZerosAtOnce);
    capture->zeros.push_back(device.allocate_on(capture->queue, capture->spare_zeros));
  }
  const auto start = reinterpret_cast<u64>(capture->zeros.back().get());
  if (needs_memset) capture->queue->fill(start, capture->spare_zeros, std::byte{0});
  capture->spare_zeros -= bytes;
  return {start + capture->spare_zeros, needs_memset};
}

void backend::require_no_capture(int device) {
  if (!capturing_queue(device)) return;
  throw ArgumentError(
      "a capture records work without running it, so the host cannot wait for the device, or read "
      "or write its memory, until the capture has ended");
}

GraphCapture::GraphCapture(const Device& device) : device_(device) {
  if (!of_thread.expired()) throw ArgumentError("this thread is capturing already");
  const auto capture =
      std::make_shared<Capture>(Capture{device.id(), device.backend().begin_capture()});
  queue_ = {capture, capture->queue.get()};
  of_thread = capture;
}

GraphCapture::~GraphCapture() = default;

Graph GraphCapture::finish() {
  if (!queue_ || queue_ != backend::capturing_queue(device_.id()))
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
