// Holds instructions against the rows of the instruction table.
#include <fmt/format.h>

#include <algorithm>

#include "isa/table.hpp"

namespace ptxgen::isa {
namespace {

using ir::Atom;
using ir::Operand;
using Role = OperandRule::Role;
using Shape = Operand::Shape;

const std::vector<const Form*>& forms_of(Op op) {
  static const auto by_opcode = [] {
    std::array<std::vector<const Form*>, static_cast<std::size_t>(Op::Unknown) + 1> index;
    for (const Form& form : all_forms()) index[static_cast<std::size_t>(form.op)].push_back(&form);
    return index;
  }();
  return by_opcode[static_cast<std::size_t>(op)];
}

/// Modifiers may come in any order, except among types, among spaces and among layouts.
bool modifiers_fit(const Form& form, const Modifiers& modifiers) {
  const std::vector<Slot>& slots = slots_of(form);
  std::bitset<Modifiers::kCapacity> filled;
  std::array<std::size_t, 3> next_in_group{};
  for (const Mod mod : modifiers.all()) {
    std::size_t anywhere = 0;
    std::size_t& first = is_positional(mod) ? next_in_group[is_type(mod)    ? 0
                                                            : space_of(mod) ? 1
                                                                            : 2]
                                            : anywhere;
    std::size_t i = first;
    while (i < slots.size() && (filled[i] || !slots[i].choices[static_cast<std::size_t>(mod)])) ++i;
    if (i == slots.size()) return false;
    filled[i] = true;
    first = i + 1;
  }
  for (std::size_t i = 0; i < slots.size(); ++i) {
    if (!filled[i] && !slots[i].optional) return false;
  }
  return true;
}

/// Remembers the last form that each of a few mnemonics came to, since code repeats itself.
struct Recent {
  Modifiers modifiers;
  const Form* form = nullptr;

  static Recent& slot_for(Op op, const Modifiers& modifiers) {
    thread_local std::array<Recent, 128> slots;
    auto hash = static_cast<std::size_t>(op);
    for (const Mod mod : modifiers.all()) hash = hash * 29 + static_cast<std::size_t>(mod);
    return slots[hash % slots.size()];
  }
};

bool shape_fits(const OperandRule& rule, const Modifiers& modifiers, const Operand& operand) {
  if (operand.second && !rule.takes_predicate) return false;
  if (rule.role == Role::Address)
    return operand.shape == Shape::Address && operand.elements.empty();
  if (operand.shape != Shape::Scalar && operand.shape != Shape::Vector) return false;
  const auto count = static_cast<int>(operand.atoms().size());
  if (rule.count == OperandRule::kPerModifier) return count == modifiers.width();
  if (rule.count == OperandRule::kParts) {
    return (count == 2 || count == 4) && count <= size_of(rule.type.resolve(modifiers));
  }
  // One element may stand with or without braces.
  return count == std::max(rule.count, 1);
}

bool shapes_fit(const Form& form, const Modifiers& modifiers, std::span<const Operand> operands) {
  const std::vector<OperandRule>& rules = form.operands;
  if (operands.size() > rules.size()) return false;
  if (operands.size() < rules.size() && !rules[operands.size()].optional) return false;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (!shape_fits(rules[i], modifiers, operands[i])) return false;
  }
  return true;
}

/// The manual's "Operand Type Information", with "Operand Size Exceeding Instruction-Type Size".
bool register_fits(Type have, Type want, bool may_be_wider) {
  if (have == want) return true;
  if (have == Type::Pred || want == Type::Pred || have == Type::B128) return false;
  const bool kinds_agree =
      is_untyped(have) || is_untyped(want) || (is_integer(have) && is_integer(want));
  return kinds_agree &&
         (may_be_wider ? size_of(have) >= size_of(want) : size_of(have) == size_of(want));
}

std::optional<std::string> find_address_fault(const Atom& base, const ir::Function& function) {
  if (base.is_symbol() || base.kind == Atom::Kind::Integer) return std::nullopt;
  if (base.is_register()) {
    const Type type = function.type_of(base);
    if (register_fits(type, Type::U32, false) || register_fits(type, Type::U64, false))
      return std::nullopt;
  }
  return "must be addressed by a variable or a 32- or 64-bit integer";
}

std::optional<std::string> find_atom_fault(const Atom& atom, const OperandRule& rule, Type want,
                                           const ir::Function& function) {
  using Kind = Atom::Kind;
  if (rule.role == Role::Address) return find_address_fault(atom, function);
  if (rule.role == Role::Label || rule.role == Role::Literal) {
    if (atom.kind == (rule.role == Role::Label ? Kind::Label : Kind::Integer)) return std::nullopt;
    return rule.role == Role::Label ? "must be a label" : "must be an integer constant";
  }
  if (atom.negated && (want != Type::Pred || rule.role == Role::Out)) return "cannot be negated";
  if (atom.is_register()) {
    const Type have = function.type_of(atom);
    if (register_fits(have, want, rule.may_be_wider)) return std::nullopt;
    return fmt::format("must be .{}, not .{}", ptxgen::name_of(want), ptxgen::name_of(have));
  }
  if (rule.role == Role::Out) {
    if (atom.kind == Kind::Sink) return std::nullopt;
    return "must be a register";
  }
  if (atom.is_literal()) {
    const bool takes_floats =
        want == Type::F32 || want == Type::F64 || (is_untyped(want) && size_of(want) >= 4);
    if (atom.kind == Kind::Integer ? !is_float(want) : takes_floats) return std::nullopt;
    return fmt::format("must be .{}, not {} constant", ptxgen::name_of(want),
                       atom.kind == Kind::Integer ? "an integer" : "a floating-point");
  }
  if (rule.may_be_symbol && !is_float(want) && (atom.is_symbol() || atom.kind == Kind::Special))
    return std::nullopt;
  return "must be a register or a constant";
}

std::optional<std::string> find_copy_size_fault(const ir::Instruction& copy) {
  const u64 bytes = copy.operands[2].atoms()[0].value;
  if (bytes == 16 || (copy.modifiers.has(Mod::Ca) && (bytes == 4 || bytes == 8)))
    return std::nullopt;
  return "the size must be 16 bytes, or with .ca, 4 or 8";
}

}  // namespace

Type TypeRule::resolve(const Modifiers& modifiers) const {
  if (from == From::Fixed) return fixed;
  const Type type = modifiers.type(from == From::Second ? 1 : 0).value();
  return from == From::TwiceFirst ? twice_as_wide(type) : type;
}

const Form* find_form(Op op, const Modifiers& modifiers, std::span<const Operand> operands) {
  Recent& recent = Recent::slot_for(op, modifiers);
  if (recent.form != nullptr && recent.form->op == op && recent.modifiers == modifiers &&
      shapes_fit(*recent.form, modifiers, operands))
    return recent.form;
  for (const Form* form : forms_of(op)) {
    if (modifiers_fit(*form, modifiers) && shapes_fit(*form, modifiers, operands))
      return (recent = {modifiers, form}).form;
  }
  return nullptr;
}

const Form* find_form(Op op, const Modifiers& modifiers) {
  for (const Form* form : forms_of(op)) {
    if (modifiers_fit(*form, modifiers)) return form;
  }
  return nullptr;
}

Needs needs_of(const ir::Instruction& instruction) {
  Needs needs = instruction.form->needs;
  for (const Mod mod : instruction.modifiers.all()) needs.include(needs_of(mod));
  return needs;
}

Type operand_type(const ir::Instruction& instruction, std::size_t operand) {
  const OperandRule& rule = instruction.form->operands[operand];
  const Type type = rule.type.resolve(instruction.modifiers);
  if (rule.count != OperandRule::kParts) return type;
  return untyped_of_size(size_of(type) /
                         static_cast<int>(instruction.operands[operand].elements.size()));
}

std::optional<std::string> find_modifier_fault(Op op, const Modifiers& modifiers) {
  if ((op == Op::Ld || op == Op::St) &&
      modifiers.width() * size_of(modifiers.type().value()) > 16) {
    return "a vector holds at most 16 bytes";
  }
  if (op == Op::Cvt && modifiers.has(Mod::Sat)) {
    const Type to = modifiers.type(0).value();
    const Type from = modifiers.type(1).value();
    const bool holds_all = is_signed(to) == is_signed(from)
                               ? size_of(to) >= size_of(from)
                               : is_signed(to) && size_of(to) > size_of(from);
    if (is_integer(to) && is_integer(from) && holds_all) return "there is nothing for .sat to do";
  }
  return std::nullopt;
}

std::optional<std::string> find_operand_fault(const ir::Instruction& instruction,
                                              const ir::Function& function) {
  const auto is_predicate = [&](const Atom& atom) {
    return atom.is_register() && function.type_of(atom) == Type::Pred;
  };
  if (instruction.guard && !is_predicate(instruction.guard)) return "the guard must be a predicate";
  for (std::size_t i = 0; i < instruction.operands.size(); ++i) {
    const Operand& operand = instruction.operands[i];
    const Type want = operand_type(instruction, i);
    for (const Atom& atom : operand.atoms()) {
      if (const auto fault = find_atom_fault(atom, instruction.form->operands[i], want, function)) {
        return fmt::format("operand {} {}", i + 1, *fault);
      }
    }
    if (operand.second && operand.second.kind != Atom::Kind::Sink &&
        !is_predicate(operand.second)) {
      return "the operand after '|' must be a predicate";
    }
  }
  if (instruction.op() == Op::CpAsync) return find_copy_size_fault(instruction);
  return find_modifier_fault(instruction.op(), instruction.modifiers);
}

}  // namespace ptxgen::isa
