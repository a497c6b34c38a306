#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/launch_comment.hpp"
#include "support/files.hpp"

namespace ptxgen::tools {

std::string emit_text(const Options& options) {
  const std::unique_ptr<Problem> problem = problem_from(options.kernel);
  const DeviceOptions& card = options.device_options;
  const Kernel kernel =
      problem->generate(card.target.value_or(Target{80}),
                        card.processors != 0 ? card.processors : kAssumedProcessors);
  const std::string comment = launch_comment(*problem, kernel);
  if (!options.output) return comment + kernel.ptx();
  OutputFile file(*options.output);
  file.write({comment, kernel.ptx()});
  file.commit();
  return {};
}

Status emit(const Options& options) {
  fmt::print("{}", emit_text(options));
  return Status::Fine;
}

}  // namespace ptxgen::tools
