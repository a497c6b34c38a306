#include "cli/launch_comment.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "isa/floats.hpp"
#include "launch/describe.hpp"

namespace ptxgen::tools {

std::string launch_comment(const Problem& problem, const Kernel& kernel) {
  // Made-up addresses, by which the buffers can be told apart in the plan.
  constexpr int kAddressShift = 48;
  std::vector<Problem::Operand> operands = problem.inputs();
  operands.push_back(problem.output());
  std::vector<DeviceSpan> spans;
  std::string text = fmt::format("// {}\n", problem.name());
  for (const Problem::Operand& operand : operands) {
    spans.push_back({(spans.size() + 1) << kAddressShift});
    text += fmt::format(
        "//   @{}: {} {}\n", operand.name,
        name_of(operand.stored ? operand.stored->type : operand.type.value_or(problem.type())),
        text_of(operand.stored ? operand.stored->shape : operand.shape));
  }
  const Plan plan = kernel.plan(problem.arguments({spans.begin(), spans.end() - 1}, spans.back()));
  if (plan.launches.empty()) text += "// The result is empty, so there is nothing to launch.\n";

  if (plan.workspace_bytes != 0) {
    text += fmt::format("//   @workspace: {} bytes, of which the first {} must be zero\n",
                        plan.workspace_bytes, plan.launches[0].cleared_bytes);
  }

  const auto name_at = [&](const DeviceSpan& span) {
    return operands[(span.address >> kAddressShift) - 1].name;
  };
  for (const Launch& launch : plan.launches) {
    text +=
        fmt::format("// Launch: --entry {} --grid {} --block {} --shared {}\n//  ", launch.entry,
                    describe(launch.grid), describe(launch.block), launch.shared_bytes);
    for (const Argument& argument : launch.arguments) {
      if (const auto* span = std::get_if<DeviceSpan>(&argument.value)) {
        text += " --arg @" + name_at(*span);
      } else if (const auto* map = std::get_if<TensorMap>(&argument.value)) {
        // A problem's operands are dense, so the strides go without saying.
        text += fmt::format(" --arg tmap:{},type={},dims={},box={},swizzle={}", name_at(map->data),
                            name_of(map->element), fmt::join(map->dims, "x"),
                            fmt::join(map->box, "x"), map->swizzle);
      } else if (const auto* scratch = std::get_if<WorkspacePointer>(&argument.value)) {
        text += fmt::format(" --arg @workspace+{}", scratch->offset);
      } else {
        const auto& [type, bits] = std::get<Number>(argument.value);
        text += type == Type::F32
                    ? fmt::format(" --arg {}", static_cast<f32>(isa::decode_float(bits, type)))
                    : fmt::format(" --arg {}", bits);
      }
    }
    text += '\n';
  }
  return text + "//\n";
}

}  // namespace ptxgen::tools
