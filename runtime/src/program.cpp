#include <fmt/format.h>

#include "prepared_plan.hpp"
#include "program_contents.hpp"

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

Program::Program(const Device& device, const Module& module, std::optional<Kernel> kernel)
    : contents_(std::make_shared<Contents>(Contents{
          device, module, std::move(kernel), device.backend().load(validated(module, device))})) {}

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
  PreparedPlan(*this, plan)
      .run(options.stream ? *options.stream : device.default_stream(),
           options.inspection ? *options.inspection : device.options().inspection,
           options.workspace);
}

}  // namespace ptxgen
