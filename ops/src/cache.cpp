#include "cache.hpp"

#include <map>
#include <mutex>
#include <ptxgen/ops.hpp>

namespace ptxgen::ops {
namespace {

struct Entry {
  std::mutex mutex;
  std::optional<Program> program;
};

struct Cache {
  /// The device's id, its processors, and its target.
  using Key = std::tuple<int, int, std::string, KernelKey>;

  std::mutex mutex;
  std::map<Key, std::shared_ptr<Entry>> entries;
  std::vector<Module> compiled;

  // Never destroyed: by then the driver may be gone, and other threads may not be.
  static Cache& instance() {
    static auto* const cache = new Cache;
    return *cache;
  }
};

Program cached_program(const Device& device, const KernelKey& key,
                       const std::function<Kernel()>& generate) {
  Cache& cache = Cache::instance();
  std::unique_lock lock(cache.mutex);
  std::shared_ptr<Entry>& slot =
      cache.entries[{device.id(), device.processors(), device.target().name(), key}];
  if (!slot) slot = std::make_shared<Entry>();
  const std::shared_ptr<Entry> entry = slot;
  lock.unlock();

  const std::scoped_lock compiling(entry->mutex);
  if (!entry->program) {
    entry->program = device.load(generate());
    lock.lock();
    cache.compiled.push_back(entry->program->module());
  }
  return *entry->program;
}

}  // namespace

void launch_cached(const Device& device, const KernelKey& key,
                   const std::function<Kernel()>& generate, Arguments arguments,
                   const std::optional<Stream>& stream) {
  // The program may have been loaded through a handle with other options.
  cached_program(device, key, generate)
      .launch(std::move(arguments), {.stream = stream, .inspection = device.options().inspection});
}

std::size_t cached_kernels() { return cached_modules().size(); }

std::vector<Module> cached_modules() {
  const std::scoped_lock lock(Cache::instance().mutex);
  return Cache::instance().compiled;
}

void clear_kernel_cache() {
  Cache& cache = Cache::instance();
  const std::scoped_lock lock(cache.mutex);
  cache.entries.clear();
  cache.compiled.clear();
}

}  // namespace ptxgen::ops
