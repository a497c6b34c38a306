#include "cpu/roles.hpp"

#include <map>
#include <tuple>

#include "cpu/slots.hpp"

namespace ptxgen::cpu {
namespace {

using isa::Op;

auto place_of(const ir::Operand& address) {
  return std::tuple(address.atom.kind, address.atom.index, address.atom.value, address.offset);
}

using Keys = std::unordered_set<u64>;
enum class Direction : std::uint8_t { Onward, Back };

void add_keys(const ir::Operand& operand, Keys& keys) {
  for (const ir::Atom& atom : operand.atoms()) {
    if (atom.is_register()) keys.insert(key_of(atom));
  }
}

/// Adds the registers that these are moved to, or from, through any number of moves.
void follow_moves(const ir::Function& function, Direction direction, Keys& keys) {
  if (keys.empty()) return;
  const std::size_t near = direction == Direction::Onward ? 1 : 0;
  std::multimap<u64, const ir::Operand*> far_ends;
  for (const ir::Instruction& move : function.instructions()) {
    if (move.op() != Op::Mov) continue;
    for (const ir::Atom& atom : move.operands[near].atoms()) {
      if (atom.is_register()) far_ends.emplace(key_of(atom), &move.operands[1 - near]);
    }
  }
  for (std::vector<u64> open(keys.begin(), keys.end()); !open.empty();) {
    const auto [first, last] = far_ends.equal_range(open.back());
    open.pop_back();
    for (auto end = first; end != last; ++end) {
      for (const ir::Atom& atom : end->second->atoms()) {
        if (atom.is_register() && keys.insert(key_of(atom)).second) open.push_back(key_of(atom));
      }
    }
  }
}

}  // namespace

Keys find_accumulators(const ir::Function& function) {
  Keys keys;
  for (const ir::Instruction& instruction : function.instructions()) {
    if (instruction.op() == Op::Wgmma) add_keys(instruction.operands[0], keys);
  }
  follow_moves(function, Direction::Onward, keys);
  return keys;
}

std::set<const ir::Instruction*> find_guesses(const ir::Function& function) {
  const auto instructions = function.instructions();
  std::set<decltype(place_of({}))> swapped;
  Keys expected;
  for (const ir::Instruction& instruction : instructions) {
    if (instruction.op() != Op::Atom || !instruction.modifiers.has(isa::Mod::Cas)) continue;
    swapped.insert(place_of(instruction.operands[1]));
    add_keys(instruction.operands[2], expected);
  }
  if (swapped.empty()) return {};

  follow_moves(function, Direction::Back, expected);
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
