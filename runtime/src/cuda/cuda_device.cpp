#include "cuda/cuda_device.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "cuda/allocator.hpp"
#include "cuda/executable.hpp"
#include "cuda/jit.hpp"
#include "cuda/queue.hpp"

namespace ptxgen::cuda {
namespace {

/// How much the L2 cache fetches around each access through a tensor map.
constexpr TensorPromotion kPromotion = TensorPromotion::Bytes256;

/// Loads and stores only move bits, so an element that has no code takes that of its size.
TensorElement tensor_element(Type type) {
  switch (type) {
    case Type::F16: return TensorElement::F16;
    case Type::BF16: return TensorElement::BF16;
    case Type::TF32: return TensorElement::TF32;
    case Type::F32: return TensorElement::F32;
    case Type::F64: return TensorElement::F64;
    case Type::S32: return TensorElement::S32;
    case Type::S64: return TensorElement::S64;
    default: break;
  }
  const int size = size_of(type);
  return size == 1   ? TensorElement::U8
         : size == 2 ? TensorElement::U16
         : size == 4 ? TensorElement::U32
                     : TensorElement::U64;
}

class CudaBackend final : public backend::Backend {
 public:
  CudaBackend(int ordinal, const DeviceOptions& options) {
    DeviceHandle device = 0;
    PTXGEN_CUDA(cuDeviceGet, &device, ordinal);
    const auto attribute = [device](DeviceAttribute which) {
      int value = 0;
      PTXGEN_CUDA(cuDeviceGetAttribute, &value, which, device);
      return value;
    };
    std::array<char, 256> name{};
    PTXGEN_CUDA(cuDeviceGetName, name.data(), static_cast<int>(name.size()) - 1, device);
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
    context_ = std::make_shared<Context>(device);
    default_queue_ = cuda::wrap_queue(context_, nullptr);
    allocator_ = Allocator::of(context_, ordinal,
                               Driver::usable().cuStreamGetCaptureInfo_v2 != nullptr &&
                                   attribute(DeviceAttribute::HasMemoryPools) != 0);
  }

  const Info& info() const override { return info_; }

  MemoryInfo memory() override { return allocator_->memory(); }

  backend::Memory allocate(std::size_t bytes) override { return allocator_->allocate(bytes); }
  backend::Memory allocate_on(const std::shared_ptr<backend::Queue>& queue,
                              std::size_t bytes) override {
    return allocator_->allocate_on(queue, bytes);
  }
  backend::Memory allocate_pinned(std::size_t bytes) override {
    return allocator_->allocate_pinned(bytes);
  }
  backend::Memory borrow(void* data, std::size_t /*bytes*/) override {
    return backend::unowned(data);
  }
  void trim_pool() override { allocator_->trim(); }

  std::shared_ptr<backend::Queue> default_queue() override { return default_queue_; }
  std::shared_ptr<backend::Queue> create_queue() override { return cuda::create_queue(context_); }
  std::shared_ptr<backend::Queue> wrap_queue(void* native) override {
    return cuda::wrap_queue(context_, static_cast<StreamHandle>(native));
  }

  void synchronize() override {
    const Context::Scope scope(*context_);
    check(scope.driver.cuCtxSynchronize(), "cuCtxSynchronize");
  }

  std::unique_ptr<backend::Executable> load(const Module& module, backend::Source source) override {
    return compile(context_, info_, shared_bytes_limit_, module, source);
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
    if (scope.driver.cuTensorMapEncodeTiled == nullptr || info_.capability.major < 9) {
      throw Unsupported(
          "tensor maps need compute capability 9.0 and a driver for CUDA 12, or later");
    }
    static constexpr u32 kEveryElement[] = {1, 1, 1, 1, 1};
    static constexpr u64 kNoStride = 0;  // so that the pointer is not null at rank 1
    const auto swizzle =
        static_cast<TensorSwizzle>(std::bit_width(static_cast<unsigned>(map.swizzle) / 32));
    TensorMapBytes encoded{};
    PTXGEN_CUDA(cuTensorMapEncodeTiled, &encoded, tensor_element(map.element),
                static_cast<u32>(map.dims.size()), std::bit_cast<void*>(address), map.dims.data(),
                map.strides.empty() ? &kNoStride : map.strides.data(), map.box.data(),
                kEveryElement, TensorInterleave::None, swizzle, kPromotion, TensorFill::Zeros);
    return std::bit_cast<backend::EncodedTensorMap>(encoded);
  }

 private:
  Info info_;
  std::size_t shared_bytes_limit_ = 0;
  std::shared_ptr<const Context> context_;
  std::shared_ptr<backend::Queue> default_queue_;
  std::shared_ptr<Allocator> allocator_;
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
