// The one interface behind which the CUDA driver and the interpreter stand.
// Callers have checked sizes, launch limits and parameters; a backend only carries things out.
#pragma once

#include <array>
#include <memory>
#include <ptxgen/runtime.hpp>
#include <span>

namespace ptxgen::backend {

class Marker {
 public:
  virtual ~Marker() = default;
  virtual bool is_done() = 0;
  virtual void synchronize() = 0;
  /// Both markers are done, and belong to one device.
  virtual double seconds_since(Marker& earlier) = 0;
};

class Queue {
 public:
  virtual ~Queue() = default;
  virtual void synchronize() = 0;
  virtual std::shared_ptr<Marker> record() = 0;
  virtual void wait(Marker& marker) = 0;
  virtual void* native() = 0;
};

/// A launch with its arguments laid out as the entry's parameter block.
struct PackedLaunch {
  std::size_t entry = 0;  ///< an index into Module::entries()
  Dim3 grid;
  Dim3 block;
  Dim3 cluster;
  std::size_t shared_bytes = 0;
  std::vector<std::byte> parameters;
  Inspection inspection{};
};

/// Throws Unsupported if anything is asked, which a GPU cannot do.
inline void require_uninspected(const Inspection& inspection, std::string_view gpu) {
  if (!inspection.is_on()) return;
  throw Unsupported(std::string(gpu) +
                    " cannot sanitize, profile or limit a launch: only the cpu device can");
}

class Executable {
 public:
  virtual ~Executable() = default;
  /// The most shared memory, static and dynamic together, that a block of it can have.
  virtual std::size_t shared_bytes_limit() const = 0;
  virtual void launch(const PackedLaunch& launch, Queue& queue) = 0;
};

using EncodedTensorMap = std::array<std::byte, TensorMap::kBytes>;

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

  // No size is zero.
  virtual u64 allocate(std::size_t bytes) = 0;
  virtual void release(u64 address) noexcept = 0;
  /// Tell the device of memory that it did not allocate.
  virtual void borrow(u64 /*address*/, std::size_t /*bytes*/) {}
  virtual void give_back(u64 /*address*/, std::size_t /*bytes*/) noexcept {}
  virtual void copy(u64 to, u64 from, std::size_t bytes) = 0;
  virtual void write(u64 address, std::span<const std::byte> source) = 0;
  virtual void read(u64 address, std::span<std::byte> destination) = 0;
  virtual void fill(u64 address, std::size_t bytes, std::byte value) = 0;

  virtual std::shared_ptr<Queue> default_queue() = 0;
  virtual std::shared_ptr<Queue> create_queue() = 0;
  virtual void synchronize() = 0;

  virtual std::unique_ptr<Executable> load(const Module& module) = 0;
  /// The map is valid, and its strides are given.
  virtual EncodedTensorMap encode(const TensorMap& map) = 0;
};

}  // namespace ptxgen::backend
