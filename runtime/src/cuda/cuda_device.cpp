#include "cuda/cuda_device.hpp"

#include <fmt/format.h>

#include <array>

#include "cuda/executable.hpp"
#include "cuda/jit.hpp"
#include "cuda/recording.hpp"
#include "cuda/tensor_map.hpp"

namespace ptxgen::cuda {
namespace {

class CudaBackend final : public backend::Backend {
 public:
  CudaBackend(int ordinal, const DeviceOptions& options) {
    PTXGEN_CUDA(cuDeviceGet, &device_, ordinal);
    std::array<char, 256> name{};
    PTXGEN_CUDA(cuDeviceGetName, name.data(), static_cast<int>(name.size()) - 1, device_);
    const Version capability{attribute(DeviceAttribute::CapabilityMajor),
                             attribute(DeviceAttribute::CapabilityMinor)};
    const std::string label = fmt::format("cuda:{}", ordinal);

    const Target target =
        options.target.value_or(Target::best_for(capability).value_or(Target::all().front()));
    if (!target.runs_on(capability)) {
      throw NoDevice(fmt::format("{} ({}) has compute capability {}, and cannot run {} code", label,
                                 name.data(), capability.text(), target.name()));
    }
    info_ = {ordinal,    label,  name.data(),
             capability, target, attribute(DeviceAttribute::MultiprocessorCount)};
    shared_bytes_limit_ = static_cast<std::size_t>(attribute(DeviceAttribute::MaxSharedBytesOptIn));
    context_ = std::make_shared<Context>(device_);
    keeper_ = Keeper::of(context_, ordinal,
                         Driver::usable().cuStreamGetCaptureInfo_v2 != nullptr &&
                             attribute(DeviceAttribute::HasMemoryPools) != 0);
    default_queue_ = std::make_shared<CudaQueue>(keeper_, nullptr);
  }

  const Info& info() const override { return info_; }

  MemoryInfo memory() override { return keeper_->memory(); }
  /// The memory moves data on both edges of its clock.
  double bandwidth() override {
    return 2e3 * attribute(DeviceAttribute::MemoryKilohertz) *
           attribute(DeviceAttribute::MemoryBusBits) / 8;
  }

  backend::Memory allocate(std::size_t bytes) override {
    return keeper_->allocate(Allocator::Kind::Plain, bytes);
  }
  backend::Memory allocate_on(const std::shared_ptr<backend::Queue>& queue,
                              std::size_t bytes) override {
    return keeper_->allocate_on(static_cast<CudaQueue&>(*queue).id(), queue, bytes);
  }
  backend::Memory allocate_pinned(std::size_t bytes) override {
    return keeper_->allocate(Allocator::Kind::Pinned, bytes);
  }
  backend::Memory borrow(void* data, std::size_t /*bytes*/, bool /*is_read_only*/) override {
    return backend::unowned(data);
  }
  void keep_until_idle(std::shared_ptr<const void> owner, std::size_t bytes) override {
    keeper_->keep_until_idle(std::move(owner), bytes);
  }
  void trim_pool() override { keeper_->trim(); }

  std::shared_ptr<backend::Queue> default_queue() override { return default_queue_; }
  std::shared_ptr<backend::Queue> create_queue() override {
    return std::make_shared<CudaQueue>(keeper_);
  }
  std::shared_ptr<backend::Queue> wrap_queue(void* native) override {
    return std::make_shared<CudaQueue>(keeper_, static_cast<StreamHandle>(native));
  }

  void synchronize() override { keeper_->synchronize(); }
  std::shared_ptr<backend::Queue> begin_capture() override { return cuda::begin_capture(keeper_); }
  std::shared_ptr<backend::Recording> end_capture(backend::Queue& queue) override {
    return cuda::end_capture(keeper_, queue);
  }

  std::unique_ptr<backend::Executable> load(const Module& module, backend::Source source) override {
    return compile(keeper_, info_, shared_bytes_limit_, module, source);
  }

  void probe_compiler() {
    const Context::Scope scope(*context_);
    const OutsideCapture relaxed(scope.driver);
    const Module probe =
        Module::parse(".version 6.3\n.target sm_75\n.address_size 64\n.entry probe() { ret; }");
    scope.driver.cuModuleUnload(load_text(probe, info_));
  }

  backend::EncodedTensorMap encode(const TensorMap& map, u64 address) override {
    const Context::Scope scope(*context_);
    return encode_tensor_map(scope.driver, info_.capability, map, address);
  }

 private:
  int attribute(DeviceAttribute which) const {
    int value = 0;
    PTXGEN_CUDA(cuDeviceGetAttribute, &value, which, device_);
    return value;
  }

  DeviceHandle device_ = 0;
  Info info_;
  std::size_t shared_bytes_limit_ = 0;
  std::shared_ptr<const Context> context_;
  std::shared_ptr<Keeper> keeper_;
  std::shared_ptr<backend::Queue> default_queue_;
};

}  // namespace

int count() { return Driver::instance().devices; }

int current() {
  const Driver& driver = Driver::instance();
  DeviceHandle wanted = 0;
  if (driver.devices == 0 || driver.cuCtxGetDevice(&wanted) != Result::Success) return 0;
  for (int ordinal = 0; ordinal < driver.devices; ++ordinal) {
    DeviceHandle device = 0;
    if (driver.cuDeviceGet(&device, ordinal) == Result::Success && device == wanted) return ordinal;
  }
  return 0;
}

void require_compiler(backend::Backend& gpu) { static_cast<CudaBackend&>(gpu).probe_compiler(); }

std::shared_ptr<backend::Backend> open(int ordinal, const DeviceOptions& options) {
  const Driver& driver = Driver::usable();
  if (ordinal < 0 || ordinal >= driver.devices) {
    throw NoDevice(fmt::format("there is no cuda:{}; the GPUs are numbered 0 to {}", ordinal,
                               driver.devices - 1));
  }
  try {
    return std::make_shared<CudaBackend>(ordinal, options);
  } catch (const DriverError& error) {
    throw NoDevice(fmt::format("cuda:{} cannot be used: {}", ordinal, error.what()));
  }
}

}  // namespace ptxgen::cuda
