#include <fmt/format.h>

#include "backend.hpp"
#include "packing.hpp"

namespace ptxgen {
namespace {

const Module& validated(const Module& module, const Device& device) {
  const Report report = validate(module, {.checks = device.options().checks});
  if (!report.has_errors()) return module;
  std::string log = to_text(report.findings());
  log.pop_back();  // the last line's end
  throw JitError(fmt::format("{} cannot load {}", device.label(), module.name()), std::move(log));
}

}  // namespace

struct Program::Contents {
  Device device;
  Module module;
  std::optional<Kernel> kernel;
  std::unique_ptr<backend::Executable> executable;
};

Program::Program(const Device& device, const Module& module, std::optional<Kernel> kernel)
    : contents_(std::make_shared<Contents>(Contents{
          device, module, std::move(kernel), device.backend_->load(validated(module, device))})) {}

const Module& Program::module() const { return contents_->module; }

void Program::launch(Arguments arguments, const RunOptions& options) const {
  if (!contents_->kernel) {
    throw ArgumentError(fmt::format("{} is a bare module, which does not know its grid: use run()",
                                    module().name()));
  }
  run(contents_->kernel->plan(std::move(arguments)), options);
}

void Program::run(const Launch& launch, const RunOptions& options) const {
  run(Plan{{launch}}, options);
}

void Program::run(const Plan& plan, const RunOptions& options) const {
  const Device& device = contents_->device;
  const Stream stream = options.stream ? *options.stream : device.default_stream();
  if (stream.device_ != device.id())
    throw ArgumentError(fmt::format("the stream is not one of {}", device.label()));
  const Inspection& inspection =
      options.inspection ? *options.inspection : device.options().inspection;
  if (device.is_gpu()) backend::require_uninspected(inspection, device.label());

  const Allocation scratch = device.allocate_bytes(options.workspace ? 0 : plan.workspace_bytes);
  const DeviceSpan workspace = options.workspace.value_or(scratch);
  constexpr u64 kWorkspaceAlignment = WorkspacePointer::kAlignment;
  if (plan.workspace_bytes != 0 &&
      (workspace.address == 0 || workspace.address % kWorkspaceAlignment != 0 ||
       workspace.bytes.value_or(SIZE_MAX) < plan.workspace_bytes)) {
    throw ShapeError(fmt::format("{} needs a workspace of {} bytes, aligned to {}", module().name(),
                                 plan.workspace_bytes, kWorkspaceAlignment));
  }

  std::vector<backend::PackedLaunch> packed;
  packed.reserve(plan.launches.size());
  for (const Launch& launch : plan.launches) {
    packed.push_back(pack(launch, module(), workspace, *device.backend_,
                          contents_->executable->shared_bytes_limit()));
    packed.back().inspection = inspection;
  }
  for (const backend::PackedLaunch& launch : packed)
    contents_->executable->launch(launch, *stream.queue_);
  if (scratch.bytes() != 0) stream.synchronize();
}

}  // namespace ptxgen
