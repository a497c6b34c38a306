#include "dsl/tidy.hpp"

#include <algorithm>

#include "isa/table.hpp"

namespace ptxgen::detail {
namespace {

/// The registers that a statement always writes in its first operand.
std::span<ir::Atom> results_of(ir::Statement& statement) {
  auto* instruction = std::get_if<ir::Instruction>(&statement);
  if (instruction == nullptr || instruction->guard || instruction->operands.empty()) return {};
  if (instruction->form->operands[0].role != isa::OperandRule::Role::Out) return {};
  ir::Operand& first = instruction->operands[0];
  return first.atom ? std::span(&first.atom, 1) : first.elements;
}

using Mentions = std::vector<std::vector<u32>>;

/// If `statement` only copies a result of `previous` that nothing else reads, has `previous` write
/// the copy instead.
bool absorb(ir::Statement& previous, const ir::Statement& statement, const ir::Function& function,
            const Mentions& mentions) {
  const auto* move = std::get_if<ir::Instruction>(&statement);
  if (move == nullptr || move->guard || move->op() != isa::Op::Mov) return false;
  const ir::Atom& to = move->operands[0].atom;
  const ir::Atom& from = move->operands[1].atom;
  if (!to.is_register() || !from.is_register() || function.type_of(to) != function.type_of(from) ||
      mentions[from.index][from.value] != 2)
    return false;
  const std::span<ir::Atom> results = results_of(previous);
  const auto result = std::find(results.begin(), results.end(), from);
  if (result == results.end() || std::find(results.begin(), results.end(), to) != results.end())
    return false;
  *result = to;
  return true;
}

}  // namespace

void fuse_assignments(ir::Function& function) {
  Mentions mentions;
  for (const ir::Registers& registers : function.registers)
    mentions.emplace_back(registers.count.value_or(1));
  for (const ir::Instruction& instruction : function.instructions()) {
    ir::Instruction::for_each_atom(instruction, [&](const ir::Atom& atom) {
      if (atom.is_register()) ++mentions[atom.index][atom.value];
    });
  }

  std::vector<ir::Statement>& body = function.body;
  std::size_t kept = 0;
  for (ir::Statement& statement : body) {
    if (kept > 0 && absorb(body[kept - 1], statement, function, mentions)) continue;
    if (ir::Statement& place = body[kept++]; &place != &statement) place = std::move(statement);
  }
  body.resize(kept);
}

void drop_unused_labels(ir::Function& function) {
  std::vector<bool> is_used(function.labels.size());
  for (const ir::Instruction& instruction : function.instructions()) {
    if (instruction.op() == isa::Op::Bra) is_used[instruction.operands[0].atom.index] = true;
  }
  std::erase_if(function.body, [&](const ir::Statement& statement) {
    const auto* label = std::get_if<ir::Label>(&statement);
    return label != nullptr && !is_used[label->index];
  });

  std::vector<std::string> names = std::exchange(function.labels, {});
  std::vector<u32> numbers(names.size());
  for (ir::Statement& statement : function.body) {
    if (auto* label = std::get_if<ir::Label>(&statement)) {
      numbers[label->index] = static_cast<u32>(function.labels.size());
      function.labels.push_back(std::move(names[label->index]));
      label->index = numbers[label->index];
    }
  }
  for (ir::Instruction& instruction : function.instructions()) {
    if (instruction.op() == isa::Op::Bra)
      instruction.operands[0].atom.index = numbers[instruction.operands[0].atom.index];
  }
}

}  // namespace ptxgen::detail
