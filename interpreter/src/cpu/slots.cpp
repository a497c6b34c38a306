#include "cpu/slots.hpp"

#include <fmt/format.h>

#include <ptxgen/runtime/errors.hpp>

#include "isa/specials.hpp"
#include "isa/table.hpp"

namespace ptxgen::cpu {
namespace {

constexpr std::size_t kMaxRegisterBytes = std::size_t{256} << 20;

u8 width_of(Type type) {
  return static_cast<u8>(type == Type::Pred ? 1 : 8 * std::min(size_of(type), 8));
}

}  // namespace

void Slots::begin(const ir::Function& function) {
  function_ = &function;
  lives_.clear();
  free_by_size_.clear();
  own_.clear();
  carry_ = {};
  for (const std::vector<ir::Atom>* formals : {&function.parameters, &function.results}) {
    for (const ir::Atom& formal : *formals) {
      if (formal.is_register()) lives_[key_of(formal)] = {};
    }
  }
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
    Life& life = lives_.try_emplace(key_of(atom), Life{block, overwrites}).first->second;
    life.is_brief &= life.block == block;
    life.last = &instruction;
  };
  // An instruction reads before it writes.
  mention(instruction.guard, false);
  for (const bool results : {false, true}) {
    for (std::size_t i = 0; i < instruction.operands.size(); ++i) {
      const ir::Operand& operand = instruction.operands[i];
      const isa::OperandRule& rule = instruction.form->operands[i];
      if (rule.is_read() == results) continue;
      const bool overwrites = results && !instruction.guard;
      mention(operand.atom, overwrites);
      mention(operand.second, overwrites);
      for (const ir::Atom& atom : operand.elements) mention(atom, overwrites);
    }
  }
}

Slot Slots::reserve(Slot slot) {
  slot.offset = static_cast<u32>(code_.register_bytes);
  code_.register_bytes += slot.bytes();
  if (code_.register_bytes > kMaxRegisterBytes) {
    throw Unsupported(
        fmt::format("{} has more live registers than the interpreter's {} MiB can hold",
                    function_->name, kMaxRegisterBytes >> 20));
  }
  return slot;
}

Slot Slots::fresh(Type type) {
  const Slot slot = reserve({.bits = width_of(type)});
  // A narrow register may hand its slot on to a wider one.
  own_.push_back({slot.offset, slot.bits == 1 ? slot.bits : std::max<u8>(slot.bits, 32)});
  return slot;
}

Slot Slots::of_register(const ir::Atom& reg, bool high_half) {
  Life& life = lives_.at(key_of(reg));
  const Type type = function_->type_of(reg);
  if (!life.slot) {
    life.slot.bits = width_of(type);
    std::vector<u32>& free = free_by_size_[life.slot.bytes()];
    if (life.is_brief && !free.empty()) {
      life.slot.offset = free.back();
      free.pop_back();
    } else {
      life.slot = fresh(type);
    }
    if (type == Type::B128) life.high_half = fresh(type);
  }
  Slot slot = high_half ? life.high_half : life.slot;
  slot.negated = reg.negated;
  return slot;
}

Slot Slots::constant(Code::Constant wanted) {
  Slot& slot =
      constants_[{wanted.bits, wanted.slot.bits, wanted.slot.uniform, wanted.is_shared_address}];
  if (!slot) {
    slot = wanted.slot = reserve(wanted.slot);
    code_.constants.push_back(wanted);
  }
  return slot;
}

Slot Slots::of_constant(u64 bits, Type type, bool whole_row) {
  return constant({{.bits = width_of(type), .uniform = !whole_row}, bits, false});
}

Slot Slots::of_shared_address(u64 offset, Type type) {
  return constant({{.bits = width_of(type), .uniform = true}, offset, true});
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

Slot Slots::carry() {
  if (!carry_) carry_ = fresh(Type::Pred);
  return carry_;
}

Slot Slots::sink(Type type) {
  if (!code_.sink) code_.sink = reserve({.bits = 64});
  return {code_.sink.offset, width_of(type)};
}

bool Slots::is_last_use(const ir::Atom& reg, const ir::Instruction& instruction) const {
  const Life& life = lives_.at(key_of(reg));
  return life.is_brief && life.last == &instruction;
}

void Slots::finish(const ir::Instruction& instruction) {
  ir::Instruction::for_each_atom(instruction, [&](const ir::Atom& atom) {
    if (!atom.is_register() || !is_last_use(atom, instruction)) return;
    Life& life = lives_.at(key_of(atom));
    if (!life.slot) return;
    free_by_size_[life.slot.bytes()].push_back(life.slot.offset);
    life.last = nullptr;
  });
}

}  // namespace ptxgen::cpu
