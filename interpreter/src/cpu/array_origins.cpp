#include "cpu/array_origins.hpp"

#include <map>
#include <utility>

#include "cpu/slots.hpp"
#include "isa/table.hpp"

namespace ptxgen::cpu {

using isa::Op;

ArrayOrigins::ArrayOrigins(const ir::Module& module, const ir::Function& function)
    : module_(module), function_(function) {
  for (const ir::Atom& formal : function.parameters) {
    if (formal.is_register()) registers_[key_of(formal)] = {Origin::Kind::Mixed};
  }
  std::multimap<u64, const ir::Instruction*> readers;
  std::vector<u64> changed;
  const auto evaluate = [&](const ir::Instruction& instruction) {
    const Origin result = result_of(instruction);
    for (const ir::Atom& atom : instruction.operands[0].atoms()) {
      if (!atom.is_register()) continue;
      Origin& known = registers_[key_of(atom)];
      const Origin joined = either(known, result);
      if (std::exchange(known, joined) != joined) changed.push_back(key_of(atom));
    }
  };
  for (const ir::Instruction& instruction : function.instructions()) {
    if (instruction.operands.empty() || !instruction.form->operands[0].is_written()) continue;
    evaluate(instruction);
    for (const ir::Operand& source : std::span(instruction.operands).subspan(1)) {
      for (const ir::Atom& atom : source.atoms()) {
        if (atom.is_register()) readers.emplace(key_of(atom), &instruction);
      }
    }
  }
  // A register changes at most twice.
  while (!changed.empty()) {
    const auto [first, last] = readers.equal_range(changed.back());
    changed.pop_back();
    for (auto reader = first; reader != last; ++reader) evaluate(*reader->second);
  }
}

const ir::Variable* ArrayOrigins::array_of(const ir::Atom& atom) const {
  return origin_of(atom).array;
}

ArrayOrigins::Origin ArrayOrigins::either(Origin a, Origin b) {
  if (a.kind == Origin::Kind::Unset) return b;
  return a == b || b.kind == Origin::Kind::Unset ? a : Origin{Origin::Kind::Mixed};
}

ArrayOrigins::Origin ArrayOrigins::sum(Origin a, Origin b) {
  if (a.kind == Origin::Kind::Unset || b.kind == Origin::Kind::Unset) return {};
  if (a.kind == Origin::Kind::Number) return b;
  return b.kind == Origin::Kind::Number ? a : Origin{Origin::Kind::Mixed};
}

ArrayOrigins::Origin ArrayOrigins::origin_of(const ir::Atom& atom) const {
  if (atom.is_register()) {
    const auto found = registers_.find(key_of(atom));
    return found != registers_.end() ? found->second : Origin{};
  }
  if (!atom.is_symbol()) return {Origin::Kind::Number};
  const ir::Variable* variable = module_.variable(function_, atom);
  if (variable == nullptr || variable->space != Space::Shared || variable->is_dynamic_shared())
    return {Origin::Kind::Mixed};
  return {Origin::Kind::Array, variable};
}

ArrayOrigins::Origin ArrayOrigins::result_of(const ir::Instruction& instruction) const {
  const std::vector<ir::Operand>& operands = instruction.operands;
  // Anything but adding to an address makes something that cannot be followed.
  const auto scrambled = [&](std::size_t first, std::size_t end) {
    Origin all{Origin::Kind::Number};
    for (std::size_t i = first; i < end; ++i) {
      for (const ir::Atom& atom : operands[i].atoms()) all = sum(all, origin_of(atom));
    }
    return all.array != nullptr ? Origin{Origin::Kind::Mixed} : all;
  };
  const auto source = [&](std::size_t i) {
    return operands[i].elements.empty() ? origin_of(operands[i].atom) : scrambled(i, i + 1);
  };
  if (includes(instruction.form->effects, isa::Effect::ReadsMemory)) return {Origin::Kind::Number};
  if (!operands[0].elements.empty()) return scrambled(1, operands.size());
  switch (instruction.op()) {
    case Op::Mov:
    case Op::Cvta:
    case Op::Mapa: return source(1);
    case Op::Cvt: return operands.size() == 2 ? source(1) : scrambled(1, operands.size());
    case Op::Add: return sum(source(1), source(2));
    case Op::Sub: return sum(source(1), scrambled(2, 3));
    case Op::Mad: return sum(scrambled(1, 3), source(3));
    case Op::Selp: return either(source(1), source(2));
    default: return scrambled(1, operands.size());
  }
}

}  // namespace ptxgen::cpu
