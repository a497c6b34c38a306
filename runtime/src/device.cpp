#include <fmt/format.h>

#include <charconv>

#include "cpu/cpu_device.hpp"
#include "cuda/cuda_device.hpp"

namespace ptxgen {
namespace {

constexpr int kMaxThreads = 4096;

std::optional<int> gpu_number(std::string_view name) {
  constexpr std::string_view kPrefix = "cuda:";
  if (name == "cuda") return 0;
  if (!name.starts_with(kPrefix)) return std::nullopt;
  int number = 0;
  const char* end = name.data() + name.size();
  const auto result = std::from_chars(name.data() + kPrefix.size(), end, number);
  return result.ec == std::errc{} && result.ptr == end ? std::optional(number) : std::nullopt;
}

}  // namespace

Device::Device(std::shared_ptr<backend::Backend> backend, const DeviceOptions& options)
    : backend_(std::move(backend)), options_(std::make_shared<DeviceOptions>(options)) {}

Device Device::open(std::string_view name, const DeviceOptions& options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    throw ArgumentError(fmt::format("threads must be from 1 to {}, or 0 for all cores, not {}",
                                    kMaxThreads, options.threads));
  }
  if (name == "cpu") return {cpu::open(options), options};
  if (const std::optional<int> number = gpu_number(name)) {
    backend::require_uninspected(options.inspection, name);
    return {cuda::open(*number, options), options};
  }
  if (name != "auto")
    throw NoDevice(fmt::format("there is no device '{}'; use auto, cpu, cuda or cuda:N", name));
  const auto fall_back = [&](std::string reason) {
    Device device(cpu::open(options), options);
    device.fallback_reason_ = std::move(reason);
    return device;
  };
  if (options.inspection.is_on()) return fall_back("only the CPU can inspect a launch");
  try {
    Device gpu(cuda::open(0, options), options);
    // A driver can lack its compiler, and says so only when asked to use it.
    gpu.load(
        Module::parse(".version 6.3\n.target sm_75\n.address_size 64\n.entry probe() { ret; }"));
    return gpu;
  } catch (const NoDevice& error) {
    return fall_back(error.what());
  }
}

Device Device::open(int index, const DeviceOptions& options) {
  const int gpus = cuda::count();
  if (index < 0 || index > gpus)
    throw NoDevice(fmt::format("there is no device {}; they are numbered 0 to {}", index, gpus));
  return open(index == gpus ? "cpu" : fmt::format("cuda:{}", index), options);
}

int Device::count() { return cuda::count() + 1; }

const std::string& Device::label() const { return backend_->info().label; }
const std::string& Device::name() const { return backend_->info().name; }
bool Device::is_gpu() const { return id() >= 0; }
int Device::id() const { return backend_->info().id; }
Version Device::capability() const { return backend_->info().capability; }
Target Device::target() const { return backend_->info().target; }
int Device::processors() const { return backend_->info().processors; }
MemoryInfo Device::memory() const { return backend_->memory(); }

Allocation Device::allocate_bytes(std::size_t bytes) const { return {backend_, bytes}; }

Allocation Device::borrow(void* data, std::size_t bytes) const {
  if (data == nullptr && bytes != 0) throw ArgumentError("a null pointer cannot be borrowed");
  return {backend_, reinterpret_cast<u64>(data), bytes};
}

Program Device::load(const Kernel& kernel) const { return {*this, kernel.module(), kernel}; }
Program Device::load(const Module& module) const { return {*this, module, std::nullopt}; }

Stream Device::default_stream() const { return {id(), backend_->default_queue()}; }
Stream Device::create_stream() const { return {id(), backend_->create_queue()}; }
void Device::synchronize() const { backend_->synchronize(); }

}  // namespace ptxgen
