#include "cpu/invariants.hpp"

#include <algorithm>

#include "cpu/slots.hpp"
#include "isa/specials.hpp"
#include "isa/table.hpp"

namespace ptxgen::cpu {
namespace {

using ir::Atom;
using isa::Op;
using isa::Special;

/// Each keeps a row for good, and more would crowd out the cache.
constexpr std::size_t kMostInvariants = 512;

bool is_arithmetic(const ir::Instruction& instruction) {
  constexpr std::array kOps{Op::Mov, Op::Cvt, Op::Cvta, Op::Add, Op::Sub,  Op::Mul, Op::Mad,
                            Op::Div, Op::Rem, Op::Shl,  Op::Shr, Op::And,  Op::Or,  Op::Xor,
                            Op::Min, Op::Max, Op::Bfe,  Op::Rcp, Op::Setp, Op::Selp};
  return instruction.form->effects == isa::Effect::None &&
         std::find(kOps.begin(), kOps.end(), instruction.op()) != kOps.end();
}

bool reads_parameter(const ir::Instruction& instruction, const ir::Function& entry) {
  if (instruction.op() != Op::Ld) return false;
  const ir::Operand& address = instruction.operands[1];
  if (address.atom.kind != Atom::Kind::LocalSymbol ||
      std::find(entry.parameters.begin(), entry.parameters.end(), address.atom) ==
          entry.parameters.end())
    return false;
  const ir::Variable& parameter = entry.variables[address.atom.index];
  const auto bytes = static_cast<u64>(size_of(instruction.modifiers.type().value_or(Type::B128)));
  const auto offset = static_cast<u64>(address.offset);
  return parameter.space == Space::Param && (offset | parameter.alignment()) % bytes == 0 &&
         offset < parameter.bytes() && bytes <= parameter.bytes() - offset;
}

std::unordered_map<u64, int> count_writers(const ir::Function& entry) {
  std::unordered_map<u64, int> writers;
  const auto count = [&](const Atom& atom) {
    if (atom.is_register()) ++writers[key_of(atom)];
  };
  for (const ir::Instruction& instruction : entry.instructions()) {
    for (std::size_t i = 0; i < instruction.operands.size(); ++i) {
      // A call's operands do not line up with its row's.
      if (instruction.op() != Op::Call && !instruction.form->operands[i].is_written()) continue;
      for (const Atom& atom : instruction.operands[i].atoms()) count(atom);
      count(instruction.operands[i].second);
    }
  }
  return writers;
}

}  // namespace

std::unordered_set<const ir::Instruction*> find_invariants(const ir::Function& entry) {
  const std::unordered_map<u64, int> writers = count_writers(entry);
  std::unordered_set<u64> settled;
  const auto is_settled = [&](const Atom& atom) {
    if (atom.kind != Atom::Kind::Special)
      return !atom.is_register() || settled.contains(key_of(atom));
    const auto special = static_cast<Special>(atom.index);
    return varies_by_thread(special) || special == Special::Ntid || special == Special::Nctaid;
  };
  const auto has_settled_atoms = [&](const ir::Operand& operand) {
    return std::all_of(operand.atoms().begin(), operand.atoms().end(), is_settled);
  };

  std::unordered_set<const ir::Instruction*> invariants;
  for (const ir::Instruction& instruction : entry.instructions()) {
    if (instruction.guard || !(is_arithmetic(instruction) || reads_parameter(instruction, entry)))
      continue;
    const ir::Operand& result = instruction.operands[0];
    if (!result.atom.is_register() || result.second || writers.at(key_of(result.atom)) != 1 ||
        !std::all_of(instruction.operands.begin() + 1, instruction.operands.end(),
                     has_settled_atoms))
      continue;
    settled.insert(key_of(result.atom));
    invariants.insert(&instruction);
    if (invariants.size() == kMostInvariants) break;
  }
  return invariants;
}

}  // namespace ptxgen::cpu
