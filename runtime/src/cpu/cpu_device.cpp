#include "cpu/cpu_device.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <ptxgen/runtime/errors.hpp>
#include <utility>

#include "cpu/decoder.hpp"
#include "cpu/host.hpp"
#include "cpu/inspect/history.hpp"
#include "cpu/launch.hpp"
#include "cpu/recording.hpp"
#include "cpu/tensor_map_layout.hpp"

namespace ptxgen::cpu {
namespace {

constexpr Target kDefaultTarget{80};

class CpuMarker final : public backend::Marker {
 public:
  bool is_done() override { return true; }
  void synchronize() override {}
  double seconds_since(Marker& earlier) override {
    return std::chrono::duration<double>(time_ - static_cast<CpuMarker&>(earlier).time_).count();
  }

 private:
  std::chrono::steady_clock::time_point time_ = std::chrono::steady_clock::now();
};

/// Work is done when it is queued. Only the sanitizer sees a stream as more than that, since it
/// takes kernels with nothing else between them to overlap where they are allowed to.
class CpuQueue final : public backend::Queue {
 public:
  /// The count is of the times that the host has waited for the whole device.
  explicit CpuQueue(std::shared_ptr<const std::atomic<u64>> device_waits)
      : device_waits_(std::move(device_waits)) {}

  /// That of the launches which may still be running; null if there are none.
  std::unique_ptr<History> take_history() {
    const std::scoped_lock lock(mutex());
    std::unique_ptr<History> history = std::move(history_);
    return waits_at_launch_ == *device_waits_ ? std::move(history) : nullptr;
  }
  void keep_history(std::unique_ptr<History> history) {
    const std::scoped_lock lock(mutex());
    history_.swap(history);
    waits_at_launch_ = *device_waits_;
  }

  void synchronize() override { take_history(); }
  std::shared_ptr<backend::Marker> record() override {
    synchronize();
    return std::make_shared<CpuMarker>();
  }
  void wait(backend::Marker& /*marker*/) override {}
  void* native() override { return nullptr; }

  void fill(u64 address, std::size_t bytes, std::byte value) override {
    synchronize();
    std::memset(host_pointer(address), static_cast<int>(value), bytes);
    heap_->note_written(address, bytes);
  }
  void write(const backend::Rows& to, const std::byte* source) override {
    synchronize();
    for (std::size_t row = 0; row < to.count; ++row)
      std::memmove(host_pointer(to.address + row * to.pitch), source + row * to.bytes, to.bytes);
    heap_->note_written(to.address, to.bytes, to.count, to.pitch);
  }
  void read(const backend::Rows& from, std::byte* destination) override {
    synchronize();
    for (std::size_t row = 0; row < from.count; ++row) {
      std::memmove(destination + row * from.bytes, host_pointer(from.address + row * from.pitch),
                   from.bytes);
    }
  }
  void copy(u64 to, u64 from, std::size_t bytes) override {
    synchronize();
    std::memmove(host_pointer(to), host_pointer(from), bytes);
    heap_->note_copied(to, from, bytes);
  }

 private:
  static std::mutex& mutex() {
    static std::mutex& of_all_queues = fork_safe_mutex();
    return of_all_queues;
  }

  std::shared_ptr<Heap> heap_ = Heap::instance();
  std::shared_ptr<const std::atomic<u64>> device_waits_;
  u64 waits_at_launch_ = 0;
  std::unique_ptr<History> history_;
};

void print(const DeviceOptions& options, std::string_view text) {
  options.print ? options.print(text) : void(std::fwrite(text.data(), 1, text.size(), stdout));
}

/// What a device's programs share with it.
struct Machine {
  explicit Machine(const Simd& level) : simd(level) {}

  int threads_for(const DeviceOptions& options) const {
    return options.threads != 0 ? options.threads : cores;
  }

  /// A host thread runs a whole cluster, and persistent kernels come in pairs of blocks.
  int processors_for(const DeviceOptions& options) const {
    if (options.processors != 0) return options.processors;
    const bool has_pairs = options.target && options.target->reach != Target::Reach::Forward;
    return (has_pairs ? 2 : 1) * threads_for(options);
  }

  /// Unless the options name its size, it is a real card: the host's cores make no deadlock.
  Card card_for(const DeviceOptions& options, Target of_module) const {
    const Target own = options.target.value_or(kDefaultTarget);
    const Target target = of_module.sm > own.sm ? of_module : own;
    return options.processors != 0 ? Card{target, options.processors}
                                   : Card::typical(target, processors_for(options));
  }

  /// A parent's may have been held when it forked. Waiting for it there could deadlock with the
  /// GIL.
  std::shared_ptr<std::mutex> printing_mutex() {
    static std::mutex& renewing = fork_safe_mutex();
    const std::scoped_lock lock(renewing);
    if (std::exchange(printing_forks, forks()) != forks())
      printing = std::make_shared<std::mutex>();
    return printing;
  }

  const Simd& simd;
  int cores = host_cores();
  std::shared_ptr<std::mutex> printing = std::make_shared<std::mutex>();
  int printing_forks = forks();
  std::shared_ptr<Heap> heap = Heap::instance();
  Workers workers;
};

class CpuExecutable final : public backend::Executable {
 public:
  CpuExecutable(const Module& module, std::shared_ptr<Machine> machine)
      : module_(module),
        machine_(std::move(machine)),
        data_(module, machine_->heap),
        entries_(decode(module_, data_, machine_->simd)) {
    const bool is_of_use =
        std::any_of(entries_.begin(), entries_.end(), std::mem_fn(&DecodedEntry::can_run));
    if (!is_of_use && !entries_.empty()) entries_.front().code();
  }

  std::size_t shared_bytes_limit() const override {
    return module_.target().shared_bytes_per_block();
  }

  void require_runnable(std::size_t entry) const override { entries_[entry].code(); }

  void launch(const backend::PackedLaunch& launch, backend::Queue& queue) override {
    if (queue.is_capturing()) return static_cast<CpuRecording&>(queue).launch(*this, launch);
    const DeviceOptions& options = *launch.options;
    const auto print_in_turn = [&](std::string_view text) {
      const std::shared_ptr<std::mutex> turn = machine_->printing_mutex();
      const std::scoped_lock lock(*turn);
      print(options, text);
    };
    Job job{module_,           entries_[launch.entry].code(),
            data_.constants(), machine_->simd,
            *machine_->heap,   launch,
            print_in_turn,     machine_->card_for(options, module_.target())};
    auto& stream = static_cast<CpuQueue&>(queue);
    std::unique_ptr<History> history = stream.take_history();
    const bool is_remembered =
        launch.inspection.sanitize && History::can_overlap_on(job.card.target);
    if (is_remembered && !history) history = std::make_unique<History>();
    if (is_remembered) job.history = history.get();
    run_grid(job, machine_->workers, machine_->threads_for(options), options.check_interrupt);
    if (is_remembered) stream.keep_history(std::move(history));
  }

 private:
  Module module_;
  std::shared_ptr<Machine> machine_;
  ModuleData data_;
  std::vector<DecodedEntry> entries_;
};

class CpuBackend final : public backend::Backend {
 public:
  CpuBackend(const DeviceOptions& options, const Simd& simd)
      : machine_(std::make_shared<Machine>(simd)), quarantines_(options.inspection.sanitize) {
    const Target target = options.target.value_or(kDefaultTarget);
    info_ = {-1,
             "cpu",
             fmt::format("{} ({} interpreter)", host_name(), simd.name),
             target.capability(),
             target,
             machine_->processors_for(options)};
  }

  const Info& info() const override { return info_; }
  MemoryInfo memory() override { return host_memory(); }

  backend::Memory allocate(std::size_t bytes) override {
    return {machine_->heap->allocate(bytes).host,
            [heap = machine_->heap, quarantines = quarantines_](void* memory) {
              heap->release(reinterpret_cast<u64>(memory), quarantines);
            }};
  }
  backend::Memory allocate_on(const std::shared_ptr<backend::Queue>& /*queue*/,
                              std::size_t bytes) override {
    return allocate(bytes);
  }
  backend::Memory allocate_pinned(std::size_t bytes) override {
    backend::Memory memory = allocate(bytes);
    machine_->heap->note_written(reinterpret_cast<u64>(memory.get()),
                                 bytes);  // by the host, unseen
    return memory;
  }
  backend::Memory borrow(void* data, std::size_t bytes, bool is_read_only) override {
    // The host may have written to it, and so must have waited.
    synchronize();
    machine_->heap->borrow(reinterpret_cast<u64>(data), bytes, is_read_only);
    return {data, [heap = machine_->heap, bytes, is_read_only](void* memory) {
              heap->give_back(reinterpret_cast<u64>(memory), bytes, is_read_only);
            }};
  }
  void keep_until_idle(std::shared_ptr<const void> /*owner*/, std::size_t /*bytes*/) override {}
  void trim_pool() override {}

  std::shared_ptr<backend::Queue> default_queue() override { return queue_; }
  std::shared_ptr<backend::Queue> create_queue() override {
    return std::make_shared<CpuQueue>(waits_);
  }
  std::shared_ptr<backend::Queue> wrap_queue(void* /*native*/) override {
    throw ArgumentError("the cpu device cannot queue work on a CUDA stream");
  }
  void synchronize() override {
    ++*waits_;
    queue_->synchronize();
  }
  std::shared_ptr<backend::Queue> begin_capture() override {
    return std::make_shared<CpuRecording>();
  }
  std::shared_ptr<backend::Recording> end_capture(backend::Queue& queue) override {
    return std::make_shared<CpuRecording>(std::move(static_cast<CpuRecording&>(queue)));
  }

  std::unique_ptr<backend::Executable> load(const Module& module,
                                            backend::Source /*source*/) override {
    return std::make_unique<CpuExecutable>(module, machine_);
  }

  backend::EncodedTensorMap encode(const TensorMap& map, u64 address) override {
    TensorMap moved = map;
    moved.data.address = address;
    return encode_tensor_map(moved);
  }

 private:
  std::shared_ptr<Machine> machine_;
  bool quarantines_;
  std::shared_ptr<std::atomic<u64>> waits_ = std::make_shared<std::atomic<u64>>();
  std::shared_ptr<backend::Queue> queue_ = std::make_shared<CpuQueue>(waits_);
  Info info_;
};

}  // namespace

std::shared_ptr<backend::Backend> open(const DeviceOptions& options, const Simd& simd) {
  return std::make_shared<CpuBackend>(options, simd);
}

}  // namespace ptxgen::cpu
