#include "cuda/cuda_device.hpp"

#include <fmt/format.h>

#include <bit>

#include "cuda/executable.hpp"
#include "cuda/queue.hpp"

namespace ptxgen::cuda {
namespace {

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
    default_queue_ = cuda::default_queue(context_);
  }

  const Info& info() const override { return info_; }

  MemoryInfo memory() override {
    const Context::Scope scope(*context_);
    MemoryInfo memory;
    PTXGEN_CUDA(cuMemGetInfo_v2, &memory.free, &memory.total);
    return memory;
  }

  u64 allocate(std::size_t bytes) override {
    const Context::Scope scope(*context_);
    DevicePointer pointer = 0;
    const Result result = Driver::instance().cuMemAlloc_v2(&pointer, bytes);
    // An absurd size is refused as an invalid value.
    if (result == Result::OutOfMemory || (result == Result::InvalidValue && bytes > memory().total))
      throw OutOfMemory(info_.label, bytes, memory().free);
    check(result, "cuMemAlloc_v2");
    return pointer;
  }

  void release(u64 address) noexcept override {
    context_->release([address](const Driver& driver) { driver.cuMemFree_v2(address); });
  }

  void copy(u64 to, u64 from, std::size_t bytes) override {
    const Context::Scope scope(*context_);
    PTXGEN_CUDA(cuMemcpyDtoD_v2, to, from, bytes);
  }

  // A copy to the device, or a fill, may return before its data lands.

  void write(u64 address, std::span<const std::byte> source) override {
    const Context::Scope scope(*context_);
    PTXGEN_CUDA(cuMemcpyHtoD_v2, address, source.data(), source.size());
    PTXGEN_CUDA(cuStreamSynchronize, nullptr);
  }

  void fill(u64 address, std::size_t bytes, std::byte value) override {
    const Context::Scope scope(*context_);
    PTXGEN_CUDA(cuMemsetD8_v2, address, static_cast<unsigned char>(value), bytes);
    PTXGEN_CUDA(cuStreamSynchronize, nullptr);
  }

  void read(u64 address, std::span<std::byte> destination) override {
    const Context::Scope scope(*context_);
    PTXGEN_CUDA(cuMemcpyDtoH_v2, destination.data(), address, destination.size());
  }

  std::shared_ptr<backend::Queue> default_queue() override { return default_queue_; }
  std::shared_ptr<backend::Queue> create_queue() override { return cuda::create_queue(context_); }

  void synchronize() override {
    const Context::Scope scope(*context_);
    check(Driver::instance().cuCtxSynchronize(), "cuCtxSynchronize");
  }

  std::unique_ptr<backend::Executable> load(const Module& module) override {
    return compile(context_, info_, shared_bytes_limit_, module);
  }

  backend::EncodedTensorMap encode(const TensorMap& map) override {
    if (Driver::instance().cuTensorMapEncodeTiled == nullptr || info_.capability.major < 9) {
      throw Unsupported(
          "tensor maps need compute capability 9.0 and a driver for CUDA 12, or later");
    }
    const Context::Scope scope(*context_);
    const std::vector<u32> every_element(map.dims.size(), 1);
    std::vector<u64> strides = map.strides;
    strides.push_back(0);  // so that the pointer is not null at rank 1
    const auto swizzle =
        static_cast<TensorSwizzle>(std::bit_width(static_cast<unsigned>(map.swizzle) / 32));
    TensorMapBytes encoded{};
    PTXGEN_CUDA(cuTensorMapEncodeTiled, &encoded, tensor_element(map.element),
                static_cast<u32>(map.dims.size()), std::bit_cast<void*>(map.data.address),
                map.dims.data(), strides.data(), map.box.data(), every_element.data(),
                TensorInterleave::None, swizzle, TensorPromotion::Bytes128, TensorFill::Zeros);
    return std::bit_cast<backend::EncodedTensorMap>(encoded);
  }

 private:
  Info info_;
  std::size_t shared_bytes_limit_ = 0;
  std::shared_ptr<const Context> context_;
  std::shared_ptr<backend::Queue> default_queue_;
};

}  // namespace

int count() { return Driver::instance().devices; }

std::shared_ptr<backend::Backend> open(int ordinal, const DeviceOptions& options) {
  const Driver& driver = Driver::instance();
  if (driver.devices == 0) throw NoDevice(driver.failure);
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
