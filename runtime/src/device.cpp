#include <fmt/format.h>

#include <charconv>
#include <cstdlib>

#include "cpu/cpu_device.hpp"
#include "cuda/cuda_device.hpp"

namespace ptxgen {
namespace {

constexpr int kMaxThreads = 4096;
constexpr int kMaxProcessors = 4096;

void check(const DeviceOptions& options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    throw ArgumentError(fmt::format("threads must be from 1 to {}, or 0 for all cores, not {}",
                                    kMaxThreads, options.threads));
  }
  if (options.processors < 0 || options.processors > kMaxProcessors) {
    throw ArgumentError(fmt::format("processors must be from 1 to {}, or 0 for the default, not {}",
                                    kMaxProcessors, options.processors));
  }
  if (options.target) Target::parse(options.target->name());
}

std::optional<int> gpu_number(std::string_view name) {
  constexpr std::string_view kPrefix = "cuda:";
  if (name == "cuda") return cuda::current();
  if (!name.starts_with(kPrefix)) return std::nullopt;
  int number = 0;
  const char* end = name.data() + name.size();
  const auto result = std::from_chars(name.data() + kPrefix.size(), end, number);
  return result.ec == std::errc{} && result.ptr == end ? std::optional(number) : std::nullopt;
}

std::string_view name_in_environment() {
  const char* name = std::getenv("PTXGEN_DEVICE");
  return name != nullptr && *name != '\0' ? name : "auto";
}

}  // namespace

struct Device::Contents {
  std::shared_ptr<backend::Backend> backend;
  DeviceOptions options;
  std::string fallback_reason;
  const backend::Backend::Info& info = backend->info();
  Stream default_stream{info.id, backend->default_queue()};
};

Device::Device(std::shared_ptr<backend::Backend> backend, const DeviceOptions& options,
               std::string fallback_reason)
    : contents_(std::make_shared<Contents>(
          Contents{std::move(backend), options, std::move(fallback_reason)})) {}

Device Device::open(std::string_view name, const DeviceOptions& options) {
  check(options);
  if (name == "cpu") return {cpu::open(options), options};
  if (const std::optional<int> number = gpu_number(name)) {
    backend::require_uninspected(options.inspection, name);
    if (options.processors != 0)
      throw Unsupported(fmt::format("{} has its own processors: only the cpu takes a count", name));
    return {cuda::open(*number, options), options};
  }
  if (name != "auto")
    throw NoDevice(fmt::format("there is no device '{}'; use auto, cpu, cuda or cuda:N", name));
  if (options.inspection.is_on())
    return {cpu::open(options), options, "only the CPU can inspect a launch"};
  if (options.processors != 0)
    return {cpu::open(options), options, "only the CPU takes a count of processors"};
  const std::string_view wanted = name_in_environment();
  try {
    if (wanted != "auto") return open(wanted, options);
    Device gpu = open("cuda", options);
    // A driver can lack its compiler, and says so only when asked to use it.
    cuda::require_compiler(gpu.backend());
    return gpu;
  } catch (const NoDevice& error) {
    if (wanted != "auto")
      throw NoDevice(fmt::format("PTXGEN_DEVICE is '{}', but {}", wanted, error.what()));
    return {cpu::open(options), options, error.what()};
  }
}

Device Device::open(int index, const DeviceOptions& options) {
  const int gpus = cuda::count();
  if (index < 0 || index > gpus)
    throw NoDevice(fmt::format("there is no device {}; they are numbered 0 to {}", index, gpus));
  return open(index == gpus ? "cpu" : fmt::format("cuda:{}", index), options);
}

int Device::count() { return cuda::count() + 1; }

backend::Backend& Device::backend() const { return *contents_->backend; }
const std::string& Device::label() const { return contents_->info.label; }
const std::string& Device::name() const { return contents_->info.name; }
bool Device::is_gpu() const { return id() >= 0; }
int Device::id() const { return contents_->info.id; }
Version Device::capability() const { return contents_->info.capability; }
Target Device::target() const { return contents_->info.target; }
int Device::processors() const { return contents_->info.processors; }
MemoryInfo Device::memory() const { return backend().memory(); }
double Device::bandwidth() const { return backend().bandwidth(); }
const DeviceOptions& Device::options() const { return contents_->options; }
const std::string& Device::fallback_reason() const { return contents_->fallback_reason; }

Allocation Device::allocate_bytes(std::size_t bytes) const {
  return {contents_->backend, bytes != 0 ? backend().allocate(bytes) : nullptr, bytes};
}

Allocation Device::allocate_bytes(std::size_t bytes, const Stream& stream) const {
  return {contents_->backend, stream.allocate(backend(), bytes), bytes};
}

void Device::trim_pool() const {
  backend::require_no_capture(id());
  backend().trim_pool();
}

std::shared_ptr<void> Device::pinned_bytes(std::size_t bytes) const {
  return bytes != 0 ? backend().allocate_pinned(bytes) : nullptr;
}

Allocation Device::borrow(void* data, std::size_t bytes) const {
  return borrow(data, bytes, /*is_read_only=*/false);
}

Allocation Device::borrow_read_only(const void* data, std::size_t bytes) const {
  return borrow(const_cast<void*>(data), bytes, /*is_read_only=*/true);
}

Allocation Device::borrow(void* data, std::size_t bytes, bool is_read_only) const {
  if (data == nullptr && bytes != 0) throw ArgumentError("a null pointer cannot be borrowed");
  return {contents_->backend,
          bytes != 0 ? backend().borrow(data, bytes, is_read_only) : backend::unowned(data), bytes,
          is_read_only};
}

void Device::keep_until_idle(std::shared_ptr<const void> owner, std::size_t bytes) const {
  backend().keep_until_idle(std::move(owner), bytes);
}

Program Device::load(const Kernel& kernel) const { return {*this, kernel.module(), kernel}; }
Program Device::load(const Module& module) const { return {*this, module, std::nullopt}; }

const Stream& Device::default_stream() const { return contents_->default_stream; }
Stream Device::create_stream() const { return {id(), backend().create_queue()}; }
Stream Device::wrap_stream(void* native) const {
  return native != nullptr ? Stream(id(), backend().wrap_queue(native)) : default_stream();
}

void Device::synchronize() const {
  backend::require_no_capture(id());
  backend().synchronize();
}

}  // namespace ptxgen
