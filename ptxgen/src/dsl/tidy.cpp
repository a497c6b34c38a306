#include "dsl/tidy.hpp"

#include "isa/table.hpp"

namespace ptxgen::detail {
namespace {

/// The one register that a statement always writes, if that is all that it writes.
ir::Atom* sole_result(ir::Statement& statement) {
  auto* instruction = std::get_if<ir::Instruction>(&statement);
  if (instruction == nullptr || instruction->guard || instruction->operands.empty()) return nullptr;
  if (instruction->form->operands[0].role != isa::OperandRule::Role::Out) return nullptr;
  ir::Atom& result = instruction->operands[0].atom;
  return result.is_register() ? &result : nullptr;
}

/// The source of a move from one register to another of the same type.
const ir::Atom* moved_register(ir::Statement& statement, const ir::Function& function) {
  const ir::Atom* to = sole_result(statement);
  if (to == nullptr || std::get<ir::Instruction>(statement).op() != isa::Op::Mov) return nullptr;
  const ir::Atom& from = std::get<ir::Instruction>(statement).operands[1].atom;
  return from.is_register() && function.type_of(from) == function.type_of(*to) ? &from : nullptr;
}

}  // namespace

void fuse_assignments(ir::Function& function) {
  std::vector<std::vector<u32>> mentions;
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
    const ir::Atom* from = kept > 0 ? moved_register(statement, function) : nullptr;
    ir::Atom* result = from != nullptr ? sole_result(body[kept - 1]) : nullptr;
    if (result != nullptr && *result == *from && mentions[from->index][from->value] == 2) {
      *result = *sole_result(statement);
    } else if (ir::Statement& place = body[kept++]; &place != &statement) {
      place = std::move(statement);
    }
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
