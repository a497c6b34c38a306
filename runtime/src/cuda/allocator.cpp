#include "cuda/allocator.hpp"

#include <fmt/format.h>

#include <bit>
#include <map>
#include <utility>

#include "cpu/host.hpp"

namespace ptxgen::cuda {
namespace {

constexpr u64 kNoCapture = UINT64_MAX;
constexpr u64 kUnknownCapture = UINT64_MAX - 1;

/// The number of the capture that a stream is in. The default stream cannot tell, and cannot be
/// used, while one that keeps in order with it is in any.
u64 capture_of(const Driver& driver, StreamHandle stream) {
  CaptureStatus status = CaptureStatus::None;
  u64 id = 0;
  if (driver.cuStreamGetCaptureInfo_v2(stream, &status, &id, nullptr, nullptr, nullptr) !=
          Result::Success ||
      status == CaptureStatus::Invalidated)
    return kUnknownCapture;
  return status == CaptureStatus::Active ? id : kNoCapture;
}

}  // namespace

std::shared_ptr<Allocator> Allocator::of(const std::shared_ptr<const Context>& context, int ordinal,
                                         bool has_pools) {
  struct Registry {
    std::mutex mutex;
    std::map<int, std::weak_ptr<Allocator>> allocators;
  };
  static auto* const registry = new Registry;  // outlives every thread that may open a device
  const std::scoped_lock lock(registry->mutex);
  std::shared_ptr<Allocator> allocator = registry->allocators[ordinal].lock();
  if (!allocator) {
    allocator = std::make_shared<Allocator>(context, ordinal, has_pools);
    registry->allocators[ordinal] = allocator;
  }
  return allocator;
}

Allocator::Allocator(std::shared_ptr<const Context> context, int ordinal, bool has_pools)
    : context_(std::move(context)), ordinal_(ordinal), total_bytes_(memory().total) {
  if (!has_pools) return;
  const Context::Scope scope(*context_);
  const OutsideCapture relaxed(scope.driver);
  const PoolProperties properties{.ordinal = ordinal};
  PoolHandle pool = nullptr;
  if (scope.driver.cuMemPoolCreate(&pool, &properties) != Result::Success) return;
  pool_ = pool;
  // Otherwise each synchronisation empties the pool, which would be slow but no fault.
  u64 kept_bytes = UINT64_MAX;
  scope.driver.cuMemPoolSetAttribute(pool_, PoolAttribute::ReleaseThreshold, &kept_bytes);
}

Allocator::~Allocator() {
  if (pool_ == nullptr) return;
  context_->release([this](const Driver& driver) {
    free_postponed(driver);
    driver.cuMemPoolDestroy(pool_);
  });
}

MemoryInfo Allocator::memory() const {
  const Context::Scope scope(*context_);
  MemoryInfo memory;
  PTXGEN_CUDA(cuMemGetInfo_v2, &memory.free, &memory.total);
  return memory;
}

/// Tries to allocate, and if memory is short, once more after emptying the pool.
template <class Attempt>
void* Allocator::persist(std::size_t bytes, std::string_view call, const Attempt& attempt) {
  DevicePointer address = 0;
  // The pool would take all that there is before it found that out.
  const bool is_possible = bytes <= total_bytes_;
  Result result = is_possible ? attempt(&address) : Result::OutOfMemory;
  if (result == Result::OutOfMemory && is_possible && pool_ != nullptr) {
    trim();
    result = attempt(&address);
    if (result == Result::OutOfMemory) trim();
  }
  if (result == Result::OutOfMemory)
    throw OutOfMemory(fmt::format("cuda:{}", ordinal_), bytes, memory().free);
  check(result, call);
  return std::bit_cast<void*>(address);
}

backend::Memory Allocator::allocate(std::size_t bytes) {
  const Context::Scope scope(*context_);
  const OutsideCapture relaxed(scope.driver);
  return {
      persist(bytes, "cuMemAlloc_v2",
              [&](DevicePointer* address) { return scope.driver.cuMemAlloc_v2(address, bytes); }),
      [context = context_](void* memory) {
        context->release([memory](const Driver& driver) {
          driver.cuMemFree_v2(std::bit_cast<DevicePointer>(memory));
        });
      }};
}

backend::Memory Allocator::allocate_on(const std::shared_ptr<backend::Queue>& queue,
                                       std::size_t bytes) {
  if (pool_ == nullptr) return allocate(bytes);
  const Context::Scope scope(*context_);
  const OutsideCapture relaxed(scope.driver);
  auto* stream = static_cast<StreamHandle>(queue->native());
  return {persist(bytes, "cuMemAllocFromPoolAsync",
                  [&](DevicePointer* address) {
                    return scope.driver.cuMemAllocFromPoolAsync(address, bytes, pool_, stream);
                  }),
          [self = shared_from_this(),
           origin = Origin{queue, capture_of(scope.driver, stream), std::this_thread::get_id()}](
              void* memory) { self->release(std::bit_cast<DevicePointer>(memory), origin); }};
}

void Allocator::release(DevicePointer address, const Origin& origin) noexcept {
  context_->release([&](const Driver& driver) {
    auto* stream = static_cast<StreamHandle>(origin.queue->native());
    // Another thread's own stream has no name here, but the default stream waits for it.
    if (std::bit_cast<std::uintptr_t>(stream) == kPerThreadStream &&
        origin.thread != std::this_thread::get_id())
      stream = nullptr;
    const u64 capture = capture_of(driver, stream);
    if (capture == kNoCapture || (capture == origin.capture && capture != kUnknownCapture)) {
      driver.cuMemFreeAsync(address, stream);
    } else {
      const std::scoped_lock lock(mutex_);
      postponed_.push_back(address);
    }
  });
}

backend::Memory Allocator::allocate_pinned(std::size_t bytes) {
  const Context::Scope scope(*context_);
  const OutsideCapture relaxed(scope.driver);
  void* pinned = nullptr;
  const std::size_t free = cpu::host_memory().free;
  const Result result = bytes <= free
                            ? scope.driver.cuMemHostAlloc(&pinned, bytes, kPortableHostMemory)
                            : Result::OutOfMemory;
  if (result == Result::OutOfMemory) throw OutOfMemory("the host", bytes, free);
  check(result, "cuMemHostAlloc");
  return {pinned, [context = context_](void* memory) {
            context->release([memory](const Driver& driver) { driver.cuMemFreeHost(memory); });
          }};
}

/// Their streams may be gone by now, so it waits for all.
void Allocator::free_postponed(const Driver& driver) {
  std::unique_lock lock(mutex_);
  const std::vector<DevicePointer> addresses = std::exchange(postponed_, {});
  lock.unlock();
  if (!addresses.empty()) driver.cuCtxSynchronize();
  for (const DevicePointer address : addresses) driver.cuMemFreeAsync(address, nullptr);
}

void Allocator::trim() {
  const Context::Scope scope(*context_);
  free_postponed(scope.driver);
  check(scope.driver.cuCtxSynchronize(), "cuCtxSynchronize");
  if (pool_ != nullptr) PTXGEN_CUDA(cuMemPoolTrimTo, pool_, 0);
}

}  // namespace ptxgen::cuda
