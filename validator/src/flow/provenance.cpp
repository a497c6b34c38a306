#include "flow/provenance.hpp"

namespace ptxgen::validator {
namespace {

using isa::Op;

Provenance of_space(Space space, bool is_generic, u32 object) {
  Provenance provenance{.object = object};
  (is_generic || space == Space::Global ? provenance.generics : provenance.offsets) =
      Provenance::bit_of(space);
  return provenance;
}

/// Whether `and` with this keeps only an address's low bits, which are a number.
bool is_low_mask(const Operand& operand, const Program& program) {
  constexpr u64 kSmallestAddressMask = 0xffff;
  const Register& reg = program.registers[operand.reg];
  return reg.kind == Register::Kind::Constant && reg.value < kSmallestAddressMask;
}

Provenance of_step(const Step& step, const Program& program, const std::vector<Provenance>& facts) {
  Provenance result;
  for (const Operand& operand : carriers_of(step, program)) result.include(facts[operand.node]);
  if (step.op() == Op::Cvta)
    return of_space(step.instruction->modifiers.space(), !step.has(isa::Mod::To), result.object);
  if (step.is_arithmetic() || step.op() == Op::Mapa || step.op() == Op::Shfl) return result;
  const bool loads_parameter =
      step.op() == Op::Ld && step.addresses[0].space == Space::Param && program.function->is_entry;
  if (loads_parameter) return {.is_parameter = size_of(step.operation.type) == 8};
  return {.is_unknown = true};
}

}  // namespace

void Provenance::include(const Provenance& other) {
  offsets |= other.offsets;
  generics |= other.generics;
  is_parameter |= other.is_parameter;
  is_unknown |= other.is_unknown;
  if (other.object != kNone)
    object = object == kNone || object == other.object ? other.object : kMany;
}

std::span<const Operand> carriers_of(const Step& step, const Program& program) {
  const std::span<const Operand> in = step.in;
  if (is_float(step.operation.type) || is_float(step.operation.source)) return {};
  switch (step.op()) {
    case Op::And:
      if (is_low_mask(in[0], program) || is_low_mask(in[1], program)) return {};
      [[fallthrough]];
    case Op::Add:
    case Op::Or:
    case Op::Xor:
    case Op::Min:
    case Op::Max:
    case Op::Selp:
    case Op::Slct: return in.first(2);
    case Op::Mov: return in;
    case Op::Mad: return in.subspan(2, 1);
    case Op::Sub:
    case Op::Cvt:
    case Op::Cvta:
    case Op::Mapa:
    case Op::Shfl: return in.first(1);
    default: return {};
  }
}

std::vector<Provenance> trace_provenance(const Program& program, const ValueGraph& graph) {
  // The difference of two addresses is a number, but that cannot be said of a step until both are
  // known. So such steps are found by one pass, and cut by another.
  std::vector<bool> is_difference(graph.size());
  const auto transfer = [&](u32 node, const std::vector<Provenance>& facts) {
    Provenance result = facts[node];
    if (is_difference[node]) return result;
    if (const Step* step = graph.step(node)) {
      result.include(of_step(*step, program, facts));
    } else if (const Register* reg = graph.initial(node)) {
      if (reg->kind != Register::Kind::Symbol) return result;
      const Object& object = program.objects[reg->index];
      result = object.is_passed ? Provenance{.is_unknown = true}
                                : of_space(object.space(), false, reg->index);
    } else {
      for (const u32 input : graph.inputs(node)) result.include(facts[input]);
    }
    return result;
  };
  std::vector<Provenance> facts = graph.solve<Provenance>(transfer);
  bool has_differences = false;
  for (u32 node = 0; node < program.steps.size(); ++node) {
    const Step& step = program.steps[node];
    if (step.op() == Op::Sub && facts[step.in[1].node].is_address())
      is_difference[node] = has_differences = true;
  }
  return has_differences ? graph.solve<Provenance>(transfer) : facts;
}

}  // namespace ptxgen::validator
