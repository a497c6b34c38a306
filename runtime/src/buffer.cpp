#include <fmt/format.h>

#include "backend.hpp"

namespace ptxgen {
namespace {

void require_within(std::size_t offset, std::size_t count, std::size_t size) {
  if (offset > size || count > size - offset) {
    throw ShapeError(
        fmt::format("{} bytes at offset {} do not fit a buffer of {} bytes", count, offset, size));
  }
}

}  // namespace

Allocation::Allocation(std::shared_ptr<backend::Backend> device, std::size_t bytes)
    : device_(std::move(device)),
      address_(bytes != 0 ? device_->allocate(bytes) : 0),
      bytes_(bytes) {}

Allocation::Allocation(std::shared_ptr<backend::Backend> device, u64 borrowed_address,
                       std::size_t bytes)
    : device_(std::move(device)), address_(borrowed_address), bytes_(bytes), is_borrowed_(true) {
  if (bytes_ != 0) device_->borrow(address_, bytes_);
}

Allocation::~Allocation() {
  if (bytes_ != 0) is_borrowed_ ? device_->give_back(address_, bytes_) : device_->release(address_);
}

void Allocation::swap(Allocation& other) noexcept {
  std::swap(device_, other.device_);
  std::swap(address_, other.address_);
  std::swap(bytes_, other.bytes_);
  std::swap(is_borrowed_, other.is_borrowed_);
}

Allocation::operator DeviceSpan() const {
  DeviceSpan span{address_, bytes_};
  if (device_) span.device = device_->info().id;
  return span;
}

void Allocation::write(std::span<const std::byte> source, std::size_t offset) {
  require_within(offset, source.size(), bytes_);
  if (!source.empty()) device_->write(address_ + offset, source);
}

void Allocation::read(std::span<std::byte> destination, std::size_t offset) const {
  require_within(offset, destination.size(), bytes_);
  if (!destination.empty()) device_->read(address_ + offset, destination);
}

void Allocation::copy_from(const Allocation& source) {
  require_within(0, source.bytes_, bytes_);
  if (source.bytes_ == 0) return;
  if (source.device_->info().id != device_->info().id)
    throw ArgumentError("the two allocations are on different devices");
  device_->copy(address_, source.address_, source.bytes_);
}

void Allocation::fill(std::byte value) {
  if (bytes_ != 0) device_->fill(address_, bytes_, value);
}

}  // namespace ptxgen
