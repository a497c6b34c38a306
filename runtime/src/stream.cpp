#include <fmt/format.h>

#include "backend.hpp"

namespace ptxgen {
namespace {

void require_same_device(int one, int other) {
  if (one != other) throw ArgumentError("the event belongs to another device");
}

}  // namespace

bool Event::is_done() const { return marker_->is_done(); }
void Event::synchronize() const { marker_->synchronize(); }

std::chrono::duration<double> Event::since(const Event& earlier) const {
  require_same_device(device_, earlier.device_);
  earlier.synchronize();
  synchronize();
  return std::chrono::duration<double>(marker_->seconds_since(*earlier.marker_));
}

void Stream::synchronize() const {
  backend::require_no_capture(device_);
  queue_->synchronize();
}

Event Stream::record() const { return {device_, queue_->record()}; }
void* Stream::native() const { return queue_->native(); }

std::shared_ptr<backend::Queue> Stream::queue_on(const backend::Backend& device) const {
  if (device_ != device.info().id)
    throw ArgumentError(fmt::format("the stream is not one of {}", device.info().label));
  std::shared_ptr<backend::Queue> capturing = backend::capturing_queue(device_);
  return capturing ? capturing : queue_;
}

Stream Stream::with_allocator(Allocator allocator) const {
  Stream same = *this;
  same.allocator_ = std::move(allocator);
  return same;
}

backend::Memory Stream::allocate(backend::Backend& device, std::size_t bytes) const {
  constexpr u64 kAlignment = 256;
  const std::shared_ptr<backend::Queue> queue = queue_on(device);
  if (bytes == 0) return nullptr;
  // A framework may not know of the capture, and would hand the graph's memory to others.
  if (!allocator_ || queue->is_capturing()) return device.allocate_on(queue, bytes);
  const backend::Memory given = allocator_(bytes);
  if (!given) throw OutOfMemory(device.info().label, bytes, device.memory().free);
  if (reinterpret_cast<u64>(given.get()) % kAlignment != 0)
    throw ArgumentError(fmt::format("a stream's allocator must align to {} bytes", kAlignment));
  // The interpreter must be told of it.
  auto both = std::make_shared<std::pair<backend::Memory, backend::Memory>>(
      given, device.borrow(given.get(), bytes, /*is_read_only=*/false));
  return {both, given.get()};
}

void Stream::wait(const Event& event) const {
  require_same_device(device_, event.device_);
  queue_->wait(*event.marker_);
}

}  // namespace ptxgen
