#include "cuda/queue.hpp"

namespace ptxgen::cuda {
namespace {

class CudaMarker final : public backend::Marker {
 public:
  explicit CudaMarker(std::shared_ptr<const Context> context) : context_(std::move(context)) {
    const Context::Scope scope(*context_);
    PTXGEN_CUDA(cuEventCreate, &event_, 0);
  }
  ~CudaMarker() override {
    context_->release([this](const Driver& driver) { driver.cuEventDestroy_v2(event_); });
  }

  EventHandle handle() const { return event_; }

  bool is_done() override {
    const Context::Scope scope(*context_);
    const Result result = Driver::instance().cuEventQuery(event_);
    if (result != Result::NotReady) check(result, "cuEventQuery");
    return result == Result::Success;
  }

  void synchronize() override {
    const Context::Scope scope(*context_);
    PTXGEN_CUDA(cuEventSynchronize, event_);
  }

  double seconds_since(Marker& earlier) override {
    const Context::Scope scope(*context_);
    float milliseconds = 0;
    PTXGEN_CUDA(cuEventElapsedTime, &milliseconds, static_cast<CudaMarker&>(earlier).event_,
                event_);
    return milliseconds / 1e3;
  }

 private:
  std::shared_ptr<const Context> context_;
  EventHandle event_ = nullptr;
};

class CudaQueue final : public backend::Queue {
 public:
  CudaQueue(std::shared_ptr<const Context> context, StreamHandle borrowed)
      : context_(std::move(context)), stream_(borrowed) {}
  explicit CudaQueue(std::shared_ptr<const Context> context)
      : context_(std::move(context)), is_owner_(true) {
    const Context::Scope scope(*context_);
    PTXGEN_CUDA(cuStreamCreate, &stream_, 0);
  }
  ~CudaQueue() override {
    if (is_owner_)
      context_->release([this](const Driver& driver) { driver.cuStreamDestroy_v2(stream_); });
  }

  void synchronize() override {
    const Context::Scope scope(*context_);
    PTXGEN_CUDA(cuStreamSynchronize, stream_);
  }

  std::shared_ptr<backend::Marker> record() override {
    auto marker = std::make_shared<CudaMarker>(context_);
    const Context::Scope scope(*context_);
    PTXGEN_CUDA(cuEventRecord, marker->handle(), stream_);
    return marker;
  }

  void wait(backend::Marker& marker) override {
    const Context::Scope scope(*context_);
    PTXGEN_CUDA(cuStreamWaitEvent, stream_, static_cast<CudaMarker&>(marker).handle(), 0);
  }

  void* native() override { return stream_; }

  void fill(u64 address, std::size_t bytes, std::byte value) override {
    const Context::Scope scope(*context_);
    PTXGEN_CUDA(cuMemsetD8Async, address, static_cast<unsigned char>(value), bytes, stream_);
  }

  void write(u64 address, std::span<const std::byte> source) override {
    const Context::Scope scope(*context_);
    PTXGEN_CUDA(cuMemcpyHtoDAsync_v2, address, source.data(), source.size(), stream_);
  }

  void read(u64 address, std::span<std::byte> destination) override {
    const Context::Scope scope(*context_);
    PTXGEN_CUDA(cuMemcpyDtoHAsync_v2, destination.data(), address, destination.size(), stream_);
  }

  void copy(u64 to, u64 from, std::size_t bytes) override {
    const Context::Scope scope(*context_);
    PTXGEN_CUDA(cuMemcpyDtoDAsync_v2, to, from, bytes, stream_);
  }

 private:
  std::shared_ptr<const Context> context_;
  StreamHandle stream_ = nullptr;
  bool is_owner_ = false;
};

}  // namespace

std::shared_ptr<backend::Queue> wrap_queue(std::shared_ptr<const Context> context,
                                           StreamHandle stream) {
  return std::make_shared<CudaQueue>(std::move(context), stream);
}
std::shared_ptr<backend::Queue> create_queue(std::shared_ptr<const Context> context) {
  return std::make_shared<CudaQueue>(std::move(context));
}

}  // namespace ptxgen::cuda
