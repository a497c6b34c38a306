#include "cpu/cpu_device.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <cstring>
#include <ptxgen/runtime/errors.hpp>

#include "cpu/decoder.hpp"
#include "cpu/host.hpp"
#include "cpu/launch.hpp"
#include "cpu/tensor_map_layout.hpp"

namespace ptxgen::cpu {
namespace {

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

class CpuQueue final : public backend::Queue {
 public:
  void synchronize() override {}
  std::shared_ptr<backend::Marker> record() override { return std::make_shared<CpuMarker>(); }
  void wait(backend::Marker& /*marker*/) override {}
  void* native() override { return nullptr; }

  void fill(u64 address, std::size_t bytes, std::byte value) override {
    std::memset(host_pointer(address), static_cast<int>(value), bytes);
    heap_->note_written(address, bytes);
  }
  void write(u64 address, std::span<const std::byte> source) override {
    std::memcpy(host_pointer(address), source.data(), source.size());
    heap_->note_written(address, source.size());
  }
  void read(u64 address, std::span<std::byte> destination) override {
    std::memcpy(destination.data(), host_pointer(address), destination.size());
  }
  void copy(u64 to, u64 from, std::size_t bytes) override {
    std::memmove(host_pointer(to), host_pointer(from), bytes);
    heap_->note_written(to, bytes);
  }

 private:
  std::shared_ptr<Heap> heap_ = Heap::instance();
};

/// What a device's programs share with it.
struct Machine {
  Machine(const Simd& level, const DeviceOptions& options)
      : simd(level),
        threads(options.threads != 0 ? options.threads : host_cores()),
        quarantines(options.inspection.sanitize),
        sink(options.print) {}

  void print(std::string_view text) {
    const std::scoped_lock lock(printing);
    sink ? sink(text) : void(std::fwrite(text.data(), 1, text.size(), stdout));
  }

  const Simd& simd;
  int threads;
  bool quarantines;
  std::function<void(std::string_view)> sink;
  std::mutex printing;
  std::shared_ptr<Heap> heap = Heap::instance();
  Workers workers;
};

class CpuExecutable final : public backend::Executable {
 public:
  CpuExecutable(const Module& module, std::shared_ptr<Machine> machine)
      : module_(module),
        machine_(std::move(machine)),
        data_(module, machine_->heap),
        entries_(decode(module_, data_, machine_->simd)) {}

  std::size_t shared_bytes_limit() const override {
    return module_.target().shared_bytes_per_block();
  }

  void launch(const backend::PackedLaunch& launch, backend::Queue& /*queue*/) override {
    const std::shared_ptr<const Heap::Snapshot> heap = machine_->heap->snapshot();
    if (!launch.inspection.sanitize) heap->assume_written();
    run_grid({module_, entries_[launch.entry], data_.constants(), machine_->simd, *heap, launch,
              [this](std::string_view text) { machine_->print(text); }},
             machine_->workers, machine_->threads);
  }

 private:
  Module module_;
  std::shared_ptr<Machine> machine_;
  ModuleData data_;
  std::vector<Code> entries_;
};

class CpuBackend final : public backend::Backend {
 public:
  CpuBackend(const DeviceOptions& options, const Simd& simd)
      : machine_(std::make_shared<Machine>(simd, options)) {
    const Target target = options.target.value_or(Target{80});
    // A host thread runs a whole cluster, and Hopper's persistent kernels come in pairs of blocks.
    const int blocks_for_thread = target == Target{90, Target::Reach::Exact} ? 2 : 1;
    info_ = {-1,
             "cpu",
             fmt::format("{} ({} interpreter)", host_name(), simd.name),
             target.capability(),
             target,
             blocks_for_thread * machine_->threads};
  }

  const Info& info() const override { return info_; }
  MemoryInfo memory() override { return host_memory(); }

  backend::Memory allocate(std::size_t bytes) override {
    return {machine_->heap->allocate(bytes).host,
            [heap = machine_->heap, quarantines = machine_->quarantines](void* memory) {
              heap->release(reinterpret_cast<u64>(memory), quarantines);
            }};
  }
  backend::Memory allocate_on(const std::shared_ptr<backend::Queue>& /*queue*/,
                              std::size_t bytes) override {
    return allocate(bytes);
  }
  backend::Memory allocate_pinned(std::size_t bytes) override { return allocate(bytes); }
  backend::Memory borrow(void* data, std::size_t bytes) override {
    machine_->heap->borrow(reinterpret_cast<u64>(data), bytes);
    return {data, [heap = machine_->heap, bytes](void* memory) {
              heap->give_back(reinterpret_cast<u64>(memory), bytes);
            }};
  }
  void trim_pool() override {}

  std::shared_ptr<backend::Queue> default_queue() override { return queue_; }
  std::shared_ptr<backend::Queue> create_queue() override { return queue_; }
  std::shared_ptr<backend::Queue> wrap_queue(void* /*native*/) override {
    throw ArgumentError("the cpu device cannot queue work on a CUDA stream");
  }
  void synchronize() override {}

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
  std::shared_ptr<backend::Queue> queue_ = std::make_shared<CpuQueue>();
  Info info_;
};

}  // namespace

std::shared_ptr<backend::Backend> open(const DeviceOptions& options, const Simd& simd) {
  return std::make_shared<CpuBackend>(options, simd);
}

}  // namespace ptxgen::cpu
