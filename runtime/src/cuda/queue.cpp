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
  CudaQueue(std::shared_ptr<const Context> context, bool is_default)
      : context_(std::move(context)) {
    if (is_default) return;
    const Context::Scope scope(*context_);
    PTXGEN_CUDA(cuStreamCreate, &stream_, 0);
  }
  ~CudaQueue() override {
    if (stream_ != nullptr)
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

 private:
  std::shared_ptr<const Context> context_;
  StreamHandle stream_ = nullptr;
};

}  // namespace

std::shared_ptr<backend::Queue> default_queue(std::shared_ptr<const Context> context) {
  return std::make_shared<CudaQueue>(std::move(context), true);
}
std::shared_ptr<backend::Queue> create_queue(std::shared_ptr<const Context> context) {
  return std::make_shared<CudaQueue>(std::move(context), false);
}

}  // namespace ptxgen::cuda
