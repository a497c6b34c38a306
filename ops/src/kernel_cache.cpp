#include "kernel_cache.hpp"

#include <map>
#include <mutex>
#include <ptxgen/ops.hpp>
#include <utility>

#include "replays.hpp"

namespace ptxgen::ops {
namespace {

struct Entry {
  std::mutex mutex;
  std::shared_ptr<const CompiledKernel> kernel;
};

struct Cache {
  /// The device's id, its processors, and its target.
  using Key = std::tuple<int, int, int, Target::Reach, KernelKey>;

  std::mutex mutex;
  std::map<Key, std::shared_ptr<Entry>> entries;
  std::vector<Module> modules;

  // Never destroyed: by then the driver may be gone, and other threads may not be.
  static Cache& instance() {
    static auto* const cache = new Cache;
    return *cache;
  }
};

}  // namespace

std::shared_ptr<const CompiledKernel> compiled(const Device& device, const KernelKey& key,
                                               const std::function<Kernel()>& generate) {
  Cache& cache = Cache::instance();
  const Target target = device.target();
  std::unique_lock lock(cache.mutex);
  std::shared_ptr<Entry>& slot =
      cache.entries[{device.id(), device.processors(), target.sm, target.reach, key}];
  if (!slot) slot = std::make_shared<Entry>();
  const std::shared_ptr<Entry> entry = slot;
  lock.unlock();

  const std::scoped_lock compiling(entry->mutex);
  if (!entry->kernel) {
    const Kernel kernel = generate();
    entry->kernel = std::make_shared<CompiledKernel>(CompiledKernel{kernel, device.load(kernel)});
    const std::scoped_lock listing(cache.mutex);
    cache.modules.push_back(kernel.module());
  }
  return entry->kernel;
}

std::vector<Module> cached_modules() {
  const std::scoped_lock lock(Cache::instance().mutex);
  return Cache::instance().modules;
}

void clear_kernel_cache() {
  Cache& cache = Cache::instance();
  std::unique_lock lock(cache.mutex);
  const auto dropped = std::exchange(cache.entries, {});  // unloading waits, so not under the lock
  cache.modules.clear();
  lock.unlock();
  forget_replays();
}

}  // namespace ptxgen::ops
