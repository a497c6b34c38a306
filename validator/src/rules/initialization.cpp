#include <fmt/format.h>

#include <algorithm>

#include "rules/checks.hpp"

namespace ptxgen::validator {
namespace {

using isa::Op;

/// The operands that a step only passes on, so that its result is undefined if they all are.
std::span<const Operand> passed_on(const Step& step) {
  const std::span<const Operand> in = step.in;
  // By its instruction, so that the moves which pass an empty struct to a call do not count.
  switch (step.instruction->op()) {
    case Op::Mov: return in;
    case Op::Shfl: return in.first(1);
    case Op::Selp:
    case Op::Prmt:
    case Op::Bfi: return in.first(2);
    default: return {};
  }
}

/// Compilers hand undefined values to these on purpose, where nothing will depend on them.
bool tolerates_undefined(const Facts& facts, const Step& step, const Operand& operand) {
  const auto is_among = [&](std::span<const Operand> operands) {
    return std::any_of(operands.begin(), operands.end(),
                       [&](const Operand& each) { return &each == &operand; });
  };
  if (step.op() == Op::Wgmma) {
    const std::span<const Operand> accumulators = std::span(step.in).first(step.out.size());
    const std::size_t scale =
        accumulators.size() + step.instruction->operands[1].atoms().size() + 1;
    const Register* constant = facts.graph.initial(facts.graph.source_of(step.in[scale].node));
    return is_among(accumulators) && (constant == nullptr || constant->value == 0);
  }
  // The padding of a struct, on its way to the stack.
  if (step.op() == Op::St)
    return is_among(step.in) && facts.may_be_in(step.addresses[0], Space::Local);
  return is_among(step.is_move() ? step.in : passed_on(step));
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
    const std::span<const Operand> sources = passed_on(*step);
    return sources.empty() || std::any_of(sources.begin(), sources.end(),
                                          [&](const Operand& in) { return known[in.node]; });
  });

  std::set<u32> reported;
  for (u32 i = 0; i < facts.program.steps.size(); ++i) {
    const Step& step = facts.program.steps[i];
    Step::for_each_source(step, [&](const Operand& operand) {
      if (is_defined[operand.node] != 0 || tolerates_undefined(facts, step, operand) ||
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
