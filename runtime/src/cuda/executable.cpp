#include "cuda/executable.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "cuda/jit.hpp"

namespace ptxgen::cuda {
namespace {

class CudaExecutable final : public backend::Executable {
 public:
  CudaExecutable(std::shared_ptr<const Context> context, const backend::Backend::Info& device,
                 std::size_t shared_bytes_limit, Module module, backend::Source source)
      : context_(std::move(context)),
        module_(std::move(module)),
        shared_bytes_limit_(shared_bytes_limit),
        // Before 12.3, a graph cannot hold such a launch.
        can_start_early_(device.capability.major >= 9 && Driver::instance().version >= 12030),
        functions_(module_.entries().size()) {
    const Context::Scope scope(*context_);
    const OutsideCapture relaxed(scope.driver);
    handle_ =
        suits_cache(module_, source) ? load_cached(module_, device) : load_text(module_, device);
  }

  ~CudaExecutable() override {
    context_->release([this](const Driver& driver) {
      driver.cuCtxSynchronize();  // its kernels may still be running
      driver.cuModuleUnload(handle_);
    });
  }

  /// Apart from the constructor, so that a failure here unloads the module.
  void find_functions() {
    const Context::Scope scope(*context_);
    for (std::size_t i = 0; i < functions_.size(); ++i) {
      const Entry& entry = module_.entries()[i];
      PTXGEN_CUDA(cuModuleGetFunction, &functions_[i].handle, handle_, entry.name.c_str());
      for (const Parameter& parameter : entry.parameters)
        functions_[i].offsets.push_back(parameter.offset);
    }
  }

  std::size_t shared_bytes_limit() const override { return shared_bytes_limit_; }

  void launch(const backend::PackedLaunch& launch, backend::Queue& queue) override {
    const Context::Scope scope(*context_);
    Function& function = functions_[launch.entry];
    if (launch.shared_bytes > function.allowed_shared_bytes) allow(function, launch.shared_bytes);

    std::array<void*, 64> few;
    std::vector<void*> many(function.offsets.size() > few.size() ? function.offsets.size() : 0);
    void** parameters = many.empty() ? few.data() : many.data();
    auto* packed = const_cast<std::byte*>(launch.parameters.data());
    std::transform(function.offsets.begin(), function.offsets.end(), parameters,
                   [packed](std::size_t offset) { return packed + offset; });

    const auto [grid, block, cluster] = std::tie(launch.grid, launch.block, launch.cluster);
    const auto shared_bytes = static_cast<unsigned>(launch.shared_bytes);
    auto* stream = static_cast<StreamHandle>(queue.native());
    LaunchAttribute attributes[2];
    unsigned count = 0;
    if (cluster.volume() != 1)
      attributes[count++] = {LaunchAttributeId::ClusterDimension,
                             {cluster.x, cluster.y, cluster.z}};
    if (launch.may_start_early && can_start_early_)
      attributes[count++] = {LaunchAttributeId::MayStartEarly, {1}};
    if (count == 0) {
      return check(
          scope.driver.cuLaunchKernel(function.handle, grid.x, grid.y, grid.z, block.x, block.y,
                                      block.z, shared_bytes, stream, parameters, nullptr),
          "cuLaunchKernel");
    }
    if (scope.driver.cuLaunchKernelEx == nullptr)
      throw Unsupported("clusters need a driver for CUDA 12 or later");
    const LaunchConfig config{{grid.x, grid.y, grid.z},
                              {block.x, block.y, block.z},
                              shared_bytes,
                              stream,
                              attributes,
                              count};
    check(scope.driver.cuLaunchKernelEx(&config, function.handle, parameters, nullptr),
          "cuLaunchKernelEx");
  }

 private:
  struct Function {
    FunctionHandle handle = nullptr;
    std::vector<std::size_t> offsets;  ///< of its parameters
    std::atomic<std::size_t> allowed_shared_bytes = 0;
  };

  /// A function must opt in to more than 48 KiB in all, and only the driver knows how it pads the
  /// static part. The allowance only grows, so launches from other threads stay valid.
  void allow(Function& function, std::size_t shared_bytes) {
    const std::scoped_lock lock(mutex_);
    if (shared_bytes <= function.allowed_shared_bytes) return;
    PTXGEN_CUDA(cuFuncSetAttribute, function.handle, FunctionAttribute::MaxDynamicSharedBytes,
                static_cast<int>(shared_bytes));
    function.allowed_shared_bytes = shared_bytes;
  }

  std::shared_ptr<const Context> context_;
  Module module_;
  std::size_t shared_bytes_limit_;
  bool can_start_early_;
  ModuleHandle handle_ = nullptr;
  std::vector<Function> functions_;
  std::mutex mutex_;
};

}  // namespace

std::unique_ptr<backend::Executable> compile(std::shared_ptr<const Context> context,
                                             const backend::Backend::Info& device,
                                             std::size_t shared_bytes_limit, const Module& module,
                                             backend::Source source) {
  auto executable = std::make_unique<CudaExecutable>(std::move(context), device, shared_bytes_limit,
                                                     module, source);
  executable->find_functions();
  return executable;
}

}  // namespace ptxgen::cuda
