#include <fmt/format.h>

#include <algorithm>

#include "rules/checks.hpp"

namespace ptxgen::validator {
namespace {

using isa::Op;

/// Compilers hand undefined values to these on purpose, where the result will not depend on them.
bool tolerates_undefined(const Step& step, const Operand& operand) {
  if (&operand == &step.guard) return false;
  switch (step.op()) {
    case Op::Mov:
    case Op::Prmt:
    case Op::Bfi: return true;
    // The padding of a struct, on its way to the stack.
    case Op::St:
      return operand.purpose != isa::Purpose::Destination &&
             (step.addresses[0].space == Space::Local || step.addresses[0].space == Space::Generic);
    case Op::Selp: return &operand != &step.in[2];
    case Op::Shfl: return &operand == step.in.data();
    case Op::Wgmma:
      return std::find(step.out.begin(), step.out.end(), operand.reg) != step.out.end();
    default: return false;
  }
}

}  // namespace

void check_initialization(const Facts& facts, Findings& out) {
  const ValueGraph& graph = facts.graph;
  const std::vector<u8> is_defined = graph.solve<u8>([&](u32 node, const std::vector<u8>& known) {
    if (const Register* reg = graph.initial(node)) return reg->kind != Register::Kind::Variable;
    const Step* step = graph.step(node);
    if (step == nullptr) {
      const std::span<const u32> inputs = graph.inputs(node);
      return std::any_of(inputs.begin(), inputs.end(), [&](u32 input) { return known[input]; });
    }
    // An empty struct is passed as a byte that nothing writes.
    return step->instruction->op() != Op::Mov ||
           std::any_of(step->in.begin(), step->in.end(),
                       [&](const Operand& in) { return known[in.node]; });
  });

  std::set<u32> reported;
  for (u32 i = 0; i < facts.program.steps.size(); ++i) {
    const Step& step = facts.program.steps[i];
    Step::for_each_source(step, [&](const Operand& operand) {
      if (is_defined[operand.node] != 0 || tolerates_undefined(step, operand) ||
          !facts.flow.is_reachable(i) || !reported.insert(operand.reg).second)
        return;
      const std::string name = facts.program.registers[operand.reg].name();
      Draft draft{rule::kUninitializedRegister, Severity::Error, step.instruction->origin,
                  fmt::format("{} is read, but no write reaches it", name)};
      if (const Step* move = graph.step(operand.node)) {
        draft.message = fmt::format("{} is read, but holds a value that nothing has written", name);
        draft.notes.push_back({"it was moved here", move->instruction->origin});
      }
      draft.notes.push_back({"write the register first, or check that it is the one you meant"});
      out.add_sparingly(draft, *facts.program.function);
    });
  }
}

}  // namespace ptxgen::validator
