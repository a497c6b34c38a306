#include "cpu/slots.hpp"

#include <fmt/format.h>

#include <ptxgen/runtime/errors.hpp>

#include "cpu/specials.hpp"
#include "isa/table.hpp"

namespace ptxgen::cpu {
namespace {

constexpr std::size_t kMaxRegisterBytes = std::size_t{256} << 20;

u8 width_of(Type type) { return static_cast<u8>(type == Type::Pred ? 1 : 8 * size_of(type)); }

}  // namespace

Slots::Slots(const ir::Function& function, Code& code) : function_(function), code_(code) {
  u32 block = 0;
  for (const ir::Statement& statement : function.body) {
    if (std::holds_alternative<ir::Label>(statement)) ++block;
    if (const auto* instruction = std::get_if<ir::Instruction>(&statement))
      observe(*instruction, block);
  }
}

// A block here runs from label to label. A branch out of its middle does no harm, since control
// enters only at the top.
void Slots::observe(const ir::Instruction& instruction, u32 block) {
  const auto mention = [&](const ir::Atom& atom, bool overwrites) {
    if (!atom.is_register()) return;
    Life& life =
        lives_.try_emplace(key_of(atom), Life{block, overwrites, nullptr, {}}).first->second;
    life.is_brief &= life.block == block;
    life.last = &instruction;
  };
  // An instruction reads before it writes.
  mention(instruction.guard, false);
  for (const bool results : {false, true}) {
    for (std::size_t i = 0; i < instruction.operands.size(); ++i) {
      if ((instruction.form->operands[i].role == isa::OperandRule::Role::Out) != results) continue;
      const bool overwrites = results && !instruction.guard;
      for (const ir::Atom& atom : instruction.operands[i].atoms()) mention(atom, overwrites);
      mention(instruction.operands[i].second, overwrites);
    }
  }
}

Slot Slots::reserve(Slot slot) {
  slot.offset = static_cast<u32>(code_.register_bytes);
  code_.register_bytes += slot.bytes();
  if (code_.register_bytes > kMaxRegisterBytes) {
    throw Unsupported(
        fmt::format("{} has more live registers than the interpreter's {} MiB can hold",
                    function_.name, kMaxRegisterBytes >> 20));
  }
  return slot;
}

Slot Slots::of_register(const ir::Atom& reg) {
  Life& life = lives_.at(key_of(reg));
  if (!life.slot) {
    life.slot.bits = width_of(function_.type_of(reg));
    std::vector<u32>& free = free_by_size_[life.slot.bytes()];
    if (life.is_brief && !free.empty()) {
      life.slot.offset = free.back();
      free.pop_back();
    } else {
      life.slot = reserve(life.slot);
    }
  }
  Slot slot = life.slot;
  slot.negated = reg.negated;
  return slot;
}

Slot Slots::of_constant(u64 bits, Type type, bool whole_row) {
  Slot& slot = constants_[{bits, width_of(type), whole_row}];
  if (!slot) {
    slot = reserve({.bits = width_of(type), .uniform = !whole_row});
    code_.constants.push_back({slot, bits});
  }
  return slot;
}

Slot Slots::of_special(isa::Special special, u64 axis) {
  for (const Code::SpecialRegister& known : code_.specials) {
    if (known.special == special && known.axis == axis) return known.slot;
  }
  const Slot slot = reserve(
      {.bits = width_of(isa::info_of(special).type), .uniform = !varies_by_thread(special)});
  code_.specials.push_back({slot, special, axis});
  return slot;
}

Slot Slots::sink(Type type) {
  if (!sink_) sink_ = reserve({.bits = 64});
  return {sink_.offset, width_of(type)};
}

void Slots::finish(const ir::Instruction& instruction) {
  ir::Instruction::for_each_atom(instruction, [&](const ir::Atom& atom) {
    if (!atom.is_register()) return;
    Life& life = lives_.at(key_of(atom));
    if (!life.is_brief || life.last != &instruction || !life.slot) return;
    free_by_size_[life.slot.bytes()].push_back(life.slot.offset);
    life.last = nullptr;
  });
}

}  // namespace ptxgen::cpu
