#include "cpu/guesses.hpp"

#include <map>
#include <tuple>

#include "cpu/slots.hpp"

namespace ptxgen::cpu {
namespace {

using isa::Op;

auto place_of(const ir::Operand& address) {
  return std::tuple(address.atom.kind, address.atom.index, address.atom.value, address.offset);
}

}  // namespace

std::set<const ir::Instruction*> find_guesses(const ir::Function& function) {
  const auto instructions = function.instructions();
  std::set<decltype(place_of({}))> swapped;
  std::set<u64> expected;
  for (const ir::Instruction& instruction : instructions) {
    if (instruction.op() != Op::Atom || !instruction.modifiers.has(isa::Mod::Cas)) continue;
    swapped.insert(place_of(instruction.operands[1]));
    if (const ir::Atom& atom = instruction.operands[2].atom; atom.is_register())
      expected.insert(key_of(atom));
  }
  if (swapped.empty()) return {};

  std::multimap<u64, u64> moved_from;
  for (const ir::Instruction& move : instructions) {
    if (move.op() == Op::Mov && move.operands[0].atom.is_register() &&
        move.operands[1].atom.is_register())
      moved_from.emplace(key_of(move.operands[0].atom), key_of(move.operands[1].atom));
  }
  for (std::vector<u64> open(expected.begin(), expected.end()); !open.empty();) {
    const auto [first, last] = moved_from.equal_range(open.back());
    open.pop_back();
    for (auto move = first; move != last; ++move) {
      if (expected.insert(move->second).second) open.push_back(move->second);
    }
  }
  const auto gives_expected = [&](const ir::Instruction& load) {
    const ir::Atom& result = load.operands[0].atom;
    return result.is_register() && expected.contains(key_of(result));
  };
  std::set<const ir::Instruction*> guesses;
  for (const ir::Instruction& load : instructions) {
    if (load.op() != Op::Ld) continue;
    const Space space = load.modifiers.space();
    if ((space == Space::Generic || space == Space::Global || space == Space::Shared) &&
        (gives_expected(load) || swapped.contains(place_of(load.operands[1]))))
      guesses.insert(&load);
  }
  return guesses;
}

}  // namespace ptxgen::cpu
