#include <fmt/format.h>

#include "backend.hpp"

namespace ptxgen {

void Allocation::swap(Allocation& other) noexcept {
  std::swap(device_, other.device_);
  std::swap(memory_, other.memory_);
  std::swap(bytes_, other.bytes_);
  std::swap(is_read_only_, other.is_read_only_);
}

u64 Allocation::address_of(std::size_t offset, std::size_t count) const {
  if (offset > bytes_ || count > bytes_ - offset) {
    throw ShapeError(fmt::format("{} bytes at offset {} do not fit a buffer of {} bytes", count,
                                 offset, bytes_));
  }
  return reinterpret_cast<u64>(memory_.get()) + offset;
}

u64 Allocation::address_to_write(std::size_t offset, std::size_t count) const {
  if (is_read_only_) throw ArgumentError("memory that was borrowed read-only cannot be written");
  return address_of(offset, count);
}

Allocation::operator DeviceSpan() const {
  DeviceSpan span{address_of(0, 0), bytes_};
  if (device_) span.device = device_->info().id;
  return span;
}

void Allocation::write(std::span<const std::byte> source, std::size_t offset) {
  const u64 to = address_to_write(offset, source.size());
  if (source.empty()) return;
  transfer_now(*device_, [&](backend::Queue& queue) {
    queue.write({to, source.size()}, source.data());
  });
}

void Allocation::read(std::span<std::byte> destination, std::size_t offset) const {
  const u64 from = address_of(offset, destination.size());
  if (destination.empty()) return;
  transfer_now(*device_, [&](backend::Queue& queue) {
    queue.read({from, destination.size()}, destination.data());
  });
}

void Allocation::fill(std::byte value) {
  if (bytes_ == 0) return;
  transfer_now(*device_, [&](backend::Queue& queue) {
    queue.fill(address_to_write(0, bytes_), bytes_, value);
  });
}

void Allocation::write_async(std::span<const std::byte> source, const Stream& stream,
                             std::size_t offset) {
  const u64 to = address_to_write(offset, source.size());
  if (!source.empty()) stream.queue_on(*device_)->write({to, source.size()}, source.data());
}

void Allocation::read_async(std::span<std::byte> destination, const Stream& stream,
                            std::size_t offset) const {
  const u64 from = address_of(offset, destination.size());
  if (!destination.empty())
    stream.queue_on(*device_)->read({from, destination.size()}, destination.data());
}

void Allocation::copy_from(const Allocation& source, const std::optional<Stream>& stream) {
  const u64 to = address_to_write(0, source.bytes_);
  if (source.bytes_ == 0) return;
  if (source.device_->info().id != device_->info().id)
    throw ArgumentError("the two allocations are on different devices");
  stream.value_or(Stream(device_->info().id, device_->default_queue()))
      .queue_on(*device_)
      ->copy(to, source.address_of(0, 0), source.bytes_);
}

}  // namespace ptxgen
