#include "cpu/guesses.hpp"

#include <algorithm>

#include "cpu/slots.hpp"

namespace ptxgen::cpu {

using isa::Op;

std::set<const ir::Instruction*> find_guesses(const ir::Function& function) {
  const auto instructions = function.instructions();
  std::vector<ir::Operand> swapped;
  std::set<u64> expected;
  for (const ir::Instruction& instruction : instructions) {
    if (instruction.op() != Op::Atom || !instruction.modifiers.has(isa::Mod::Cas)) continue;
    swapped.push_back(instruction.operands[1]);
    if (const ir::Atom& atom = instruction.operands[2].atom; atom.is_register())
      expected.insert(key_of(atom));
  }
  if (swapped.empty()) return {};

  const auto gives_expected = [&](const ir::Instruction& instruction) {
    const ir::Atom& result = instruction.operands[0].atom;
    return result.is_register() && expected.contains(key_of(result));
  };
  for (std::size_t known = 0; known != expected.size();) {
    known = expected.size();
    for (const ir::Instruction& move : instructions) {
      if (move.op() == Op::Mov && gives_expected(move) && move.operands[1].atom.is_register())
        expected.insert(key_of(move.operands[1].atom));
    }
  }
  std::set<const ir::Instruction*> guesses;
  for (const ir::Instruction& load : instructions) {
    if (load.op() != Op::Ld) continue;
    const Space space = load.modifiers.space();
    if ((space == Space::Generic || space == Space::Global || space == Space::Shared) &&
        (gives_expected(load) || std::count(swapped.begin(), swapped.end(), load.operands[1]) != 0))
      guesses.insert(&load);
  }
  return guesses;
}

}  // namespace ptxgen::cpu
