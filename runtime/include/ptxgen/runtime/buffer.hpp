#pragma once

#include <cstddef>
#include <memory>
#include <ptxgen/argument.hpp>
#include <span>
#include <vector>

namespace ptxgen {

namespace backend {
class Backend;
}

/// Untyped device memory, aligned to 256 bytes, which is freed with its owner.
///
/// Each transfer waits for the device's earlier work and is finished when it returns. One that
/// reaches past the end throws ShapeError.
class Allocation {
 public:
  Allocation() = default;
  Allocation(Allocation&& other) noexcept { swap(other); }
  Allocation& operator=(Allocation other) noexcept {
    swap(other);
    return *this;
  }
  ~Allocation();

  std::size_t bytes() const { return bytes_; }
  operator DeviceSpan() const;

  void write(std::span<const std::byte> source, std::size_t offset = 0);
  void read(std::span<std::byte> destination, std::size_t offset = 0) const;
  void fill(std::byte value);
  /// Queues a copy of all of another allocation of this device, on the default stream.
  void copy_from(const Allocation& source);

 private:
  friend class Device;
  Allocation(std::shared_ptr<backend::Backend> device, std::size_t bytes);
  Allocation(std::shared_ptr<backend::Backend> device, u64 borrowed_address, std::size_t bytes);
  void swap(Allocation& other) noexcept;

  std::shared_ptr<backend::Backend> device_;
  u64 address_ = 0;
  std::size_t bytes_ = 0;
  bool is_borrowed_ = false;
};

/// An array in device memory. It moves but does not copy, and may outlive its Device.
template <class T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T> && !std::is_same_v<T, bool>);

 public:
  Buffer() = default;
  explicit Buffer(Allocation memory) : memory_(std::move(memory)) {}

  std::size_t size() const { return memory_.bytes() / sizeof(T); }
  Allocation& memory() { return memory_; }
  const Allocation& memory() const { return memory_; }

  operator DeviceSpan() const {
    DeviceSpan span = memory_;
    if constexpr (Scalar<T>) span.element = type_of<T>();
    return span;
  }
  /// The elements from `first` on.
  DeviceSpan from(std::size_t first) const { return DeviceSpan(*this).skip_bytes(bytes_in(first)); }

  /// Overwrites the elements from `first` on with as many as there are in `values`.
  void upload(std::span<const T> values, std::size_t first = 0) {
    memory_.write(std::as_bytes(values), bytes_in(first));
  }
  std::vector<T> download() const {
    std::vector<T> values(size());
    memory_.read(std::as_writable_bytes(std::span(values)));
    return values;
  }

  /// The size of `count` elements. It saturates, so that an absurd count is refused, not wrapped.
  static constexpr std::size_t bytes_in(std::size_t count) {
    return count > SIZE_MAX / sizeof(T) ? SIZE_MAX : count * sizeof(T);
  }

 private:
  Allocation memory_;
};

}  // namespace ptxgen
