#include "cpu/roles.hpp"

#include <map>
#include <tuple>

#include "cpu/slots.hpp"
#include "isa/table.hpp"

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

std::map<const ir::Instruction*, u32> add_mma_uses(const ir::Function& function, Code& code) {
  std::unordered_map<u64, u32> numbers;
  std::vector<ir::Atom> registers;
  const auto add = [&](const ir::Atom& atom, std::vector<u32>& list) {
    if (!atom.is_register()) return;
    const auto [number, is_new] = numbers.try_emplace(key_of(atom), registers.size());
    if (is_new) registers.push_back(atom);
    list.push_back(number->second);
  };
  std::vector<validator::RegisterUse> uses;
  for (const ir::Instruction& instruction : function.instructions()) {
    validator::RegisterUse& use = uses.emplace_back();
    use.role = validator::RegisterUse::role_of(instruction.op());
    for (std::size_t i = 0; i < instruction.operands.size(); ++i) {
      const ir::Operand& operand = instruction.operands[i];
      if (instruction.op() == Op::Wgmma && operand.elements.empty()) continue;
      for (const ir::Atom& atom : operand.atoms())
        add(atom, instruction.form->operands[i].is_written() ? use.writes : use.reads);
    }
  }
  validator::keep_mma_registers(uses, registers.size());

  std::map<const ir::Instruction*, u32> indices;
  std::unordered_map<u32, u32> renumbered;
  auto use = uses.begin();
  for (const ir::Instruction& instruction : function.instructions()) {
    validator::RegisterUse& own = *use++;
    if (own.is_empty()) continue;
    for (std::vector<u32>* list : {&own.reads, &own.writes}) {
      for (u32& reg : *list) {
        const auto [number, is_new] = renumbered.try_emplace(reg, code.mma_registers.size());
        const ir::Atom& atom = registers[reg];
        if (is_new)
          code.mma_registers.push_back(function.registers[atom.index].name_of(atom.value));
        reg = number->second;
      }
    }
    indices[&instruction] = static_cast<u32>(code.mma_uses.size());
    code.mma_uses.push_back(std::move(own));
  }
  return indices;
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
