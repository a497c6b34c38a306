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

void Stream::synchronize() const { queue_->synchronize(); }
Event Stream::record() const { return {device_, queue_->record()}; }
void* Stream::native() const { return queue_->native(); }

const std::shared_ptr<backend::Queue>& Stream::queue_on(const backend::Backend& device) const {
  if (device_ != device.info().id)
    throw ArgumentError(fmt::format("the stream is not one of {}", device.info().label));
  return queue_;
}

void Stream::wait(const Event& event) const {
  require_same_device(device_, event.device_);
  queue_->wait(*event.marker_);
}

}  // namespace ptxgen
