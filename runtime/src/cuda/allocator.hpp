#pragma once

#include <mutex>
#include <thread>
#include <vector>

#include "backend.hpp"
#include "cuda/context.hpp"

namespace ptxgen::cuda {

/// A GPU's memory: plain, pooled and pinned. What it gives out keeps it alive.
///
/// The pool is its own, so that keeping what is freed changes nothing for other libraries.
class Allocator : public std::enable_shared_from_this<Allocator> {
 public:
  /// All who open one GPU share one.
  static std::shared_ptr<Allocator> of(const std::shared_ptr<const Context>& context, int ordinal,
                                       bool has_pools);
  Allocator(std::shared_ptr<const Context> context, int ordinal, bool has_pools);
  ~Allocator();
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;

  MemoryInfo memory() const;

  // These throw OutOfMemory. Where there is no pool to be had, allocate_on() is allocate().
  backend::Memory allocate(std::size_t bytes);
  backend::Memory allocate_on(const std::shared_ptr<backend::Queue>& queue, std::size_t bytes);
  backend::Memory allocate_pinned(std::size_t bytes);

  void trim();

 private:
  /// Where pooled memory was allocated, which decides where it can be freed.
  struct Origin {
    std::shared_ptr<backend::Queue> queue;
    u64 capture;
    std::thread::id thread;
  };

  template <class Attempt>
  void* persist(std::size_t bytes, std::string_view call, const Attempt& attempt);
  void release(DevicePointer address, const Origin& origin) noexcept;
  void free_postponed(const Driver& driver);

  std::shared_ptr<const Context> context_;
  int ordinal_;
  std::size_t total_bytes_;
  PoolHandle pool_ = nullptr;
  std::mutex mutex_;
  /// Dropped during a capture, which can free only what it allocated.
  std::vector<DevicePointer> postponed_;
};

}  // namespace ptxgen::cuda
