#include "cuda/recording.hpp"

namespace ptxgen::cuda {
namespace {

class CudaRecording final : public backend::Recording {
 public:
  /// The context is current.
  CudaRecording(std::shared_ptr<Keeper> keeper, GraphHandle graph) : keeper_(std::move(keeper)) {
    PTXGEN_CUDA(cuGraphInstantiateWithFlags, &executable_, graph, 0);
  }
  ~CudaRecording() override {
    keeper_->context()->release(
        [this](const Driver& driver) { driver.cuGraphExecDestroy(executable_); });
  }
  CudaRecording(const CudaRecording&) = delete;
  CudaRecording& operator=(const CudaRecording&) = delete;

  void replay(backend::Queue& queue) override {
    const StreamId stream = static_cast<CudaQueue&>(queue).id();
    keeper_->use(stream, {}, nullptr, [&](const Driver& driver) {
      check(driver.cuGraphLaunch(executable_, stream.handle), "cuGraphLaunch");
    });
  }

 private:
  std::shared_ptr<Keeper> keeper_;
  GraphExecHandle executable_ = nullptr;
};

}  // namespace

std::shared_ptr<backend::Queue> begin_capture(const std::shared_ptr<Keeper>& keeper) {
  const Context::Scope scope(*keeper->context());
  if (scope.driver.cuGraphInstantiateWithFlags == nullptr)
    throw Unsupported("a capture needs a driver for CUDA 11.4 or later");
  // Neither the stream nor the mode restricts what other threads and libraries do meanwhile.
  StreamHandle stream = nullptr;
  PTXGEN_CUDA(cuStreamCreate, &stream, kNonBlockingStream);
  const auto discard = [context = keeper->context(), stream](const CudaQueue* queue) {
    delete queue;
    context->release([stream](const Driver& driver) {
      GraphHandle graph = nullptr;
      if (!Capture::on(driver, stream).runs_work) driver.cuStreamEndCapture(stream, &graph);
      if (graph != nullptr) driver.cuGraphDestroy(graph);
      driver.cuStreamDestroy_v2(stream);
    });
  };
  std::shared_ptr<CudaQueue> queue(new CudaQueue(keeper, stream), discard);
  PTXGEN_CUDA(cuStreamBeginCapture_v2, stream, CaptureMode::Relaxed);
  return queue;
}

std::shared_ptr<backend::Recording> end_capture(const std::shared_ptr<Keeper>& keeper,
                                                backend::Queue& queue) {
  const Context::Scope scope(*keeper->context());
  GraphHandle graph = nullptr;
  PTXGEN_CUDA(cuStreamEndCapture, static_cast<CudaQueue&>(queue).id().handle, &graph);
  const std::unique_ptr<OpaqueGraph, Result (*)(GraphHandle)> owned(graph,
                                                                    scope.driver.cuGraphDestroy);
  return std::make_shared<CudaRecording>(keeper, graph);
}

}  // namespace ptxgen::cuda
