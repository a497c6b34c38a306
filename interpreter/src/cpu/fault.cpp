#include "cpu/fault.hpp"

#include <fmt/format.h>

#include <ptxgen/runtime/errors.hpp>

#include "report/locator.hpp"

namespace ptxgen::cpu {

std::string text_of(Dim3 coordinates) {
  return fmt::format("({},{},{})", coordinates.x, coordinates.y, coordinates.z);
}

Location locate(const Module& module, const ir::Instruction& instruction) {
  return validator::Locator(module.ir(), module.text(), module.name()).locate(instruction.origin);
}

void raise(const Fault& fault, const Module& module, const Step& step, Dim3 block, Dim3 thread) {
  const validator::Locator locator(module.ir(), module.text(), module.name());
  const ir::Origin& origin = step.instruction->origin;
  Finding finding{
      std::string(fault.rule), Severity::Error, locator.locate(origin),
      fmt::format("thread {} of block {}: {}", text_of(thread), text_of(block), fault.reason)};
  for (const Fault::Note& note : fault.notes) {
    Remark& remark = finding.remarks.emplace_back(Remark{note.message, note.location});
    if (note.step != nullptr) remark.location = locator.locate(note.step->instruction->origin);
  }
  throw KernelFault(std::move(finding), {origin.line, block, thread});
}

}  // namespace ptxgen::cpu
