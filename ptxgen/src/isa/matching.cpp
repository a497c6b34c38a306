// Finds the row of the instruction table that an instruction belongs to, and reads facts from it.
#include <algorithm>

#include "isa/faults.hpp"
#include "isa/table.hpp"

namespace ptxgen::isa {
namespace {

using ir::Atom;
using ir::Operand;
using Role = OperandRule::Role;
using Shape = Operand::Shape;

/// Gives each modifier a slot, telling `visit`. Returns whether that fills the row.
template <class Visit>
bool fill_slots(std::span<const Slot> slots, const Modifiers& modifiers, Visit visit) {
  std::bitset<Modifiers::kCapacity> filled;
  std::array<std::size_t, 3> next_in_group{};
  for (const Mod mod : modifiers.all()) {
    std::size_t anywhere = 0;
    std::size_t& first = is_positional(mod) ? next_in_group[is_format(mod)  ? 0
                                                            : space_of(mod) ? 1
                                                                            : 2]
                                            : anywhere;
    std::size_t i = first;
    while (i < slots.size() && (filled[i] || !slots[i].choices[static_cast<std::size_t>(mod)])) ++i;
    if (i == slots.size()) return false;
    filled[i] = true;
    first = i + 1;
    visit(mod, slots[i]);
  }
  for (std::size_t i = 0; i < slots.size(); ++i) {
    if (!filled[i] && !slots[i].optional) return false;
  }
  return true;
}

bool is_wmma(Op op) { return op >= Op::WmmaLoadA && op <= Op::WmmaStore; }

Needs work_out_needs(const Form& form, const Modifiers& modifiers) {
  Needs needs = form.needs;
  fill_slots(slots_of(form), modifiers, [&](Mod mod, const Slot& slot) {
    // ptxas took cp.async.shared::cta before the manual had it.
    if (form.op != Op::CpAsync || mod != Mod::SharedCta) needs.include(needs_of(mod));
    for (const auto& [choice, floor] : slot.floors) {
      if (choice == mod) needs.include(floor);
    }
  });
  if (modifiers.has(Mod::B128) && modifiers.has(Mod::Sys)) needs.include(since(84, 0));
  if (is_32_byte_access(form.op, modifiers)) needs.include(since(88, 100));
  if (is_wmma(form.op) && !modifiers.has(Mod::Aligned)) needs.limit = Needs::Limit::BeforeIsa6_3;
  return needs;
}

/// Remembers the last form that each of a few mnemonics came to, since code repeats itself.
struct Recent {
  Modifiers modifiers;
  const Form* form = nullptr;
  Needs needs;

  static Recent& slot_for(Op op, const Modifiers& modifiers) {
    thread_local std::array<Recent, 128> slots;
    auto hash = static_cast<std::size_t>(op);
    for (const Mod mod : modifiers.all()) hash = hash * 29 + static_cast<std::size_t>(mod);
    return slots[hash % slots.size()];
  }

  void remember(const Form& found, const Modifiers& with) {
    *this = {with, &found, work_out_needs(found, with)};
  }
};

bool is_matrix(const OperandRule& rule) { return rule.count <= OperandRule::kMatrixA; }

Mod format_of_matrix(Op op, const Modifiers& modifiers, int matrix) {
  const MatrixFormats formats = matrix_formats(op, modifiers);
  return matrix == OperandRule::kMatrixA   ? formats.a
         : matrix == OperandRule::kMatrixB ? formats.b
         : matrix == OperandRule::kMatrixC ? formats.c
                                           : formats.d;
}

int registers_of_matrix(Op op, const Modifiers& modifiers, int matrix) {
  const MatrixShape shape = modifiers.shape();
  const Mod format = format_of_matrix(op, modifiers, matrix);
  const bool is_factor = matrix == OperandRule::kMatrixA || matrix == OperandRule::kMatrixB;
  // wmma's f16 factors hold some elements several times over.
  if (is_wmma(op) && is_factor && format == Mod::F16) return 8;
  // Each eight threads do an f16 mma.m8n8k4 of their own.
  const bool by_octets = op == Op::Mma && shape.m == 8 && modifiers.format(1) == Mod::F16;
  const int threads = op == Op::Wgmma ? 4 * kWarpSize : by_octets ? 8 : kWarpSize;
  const int elements = (matrix == OperandRule::kMatrixB ? shape.k : shape.m) *
                       (matrix == OperandRule::kMatrixA ? shape.k : shape.n);
  return elements * std::min(stored_bits(format, modifiers), 32) / 32 / threads;
}

bool operand_fits(const Form& form, const Modifiers& modifiers, std::size_t index,
                  const Operand& operand, const ir::Function& function) {
  const OperandRule& rule = form.operands[index];
  if (operand.second ? !rule.takes_predicate : rule.needs_predicate) return false;
  if (rule.role == Role::Results || rule.role == Role::Arguments)
    return operand.shape == Shape::List;
  const int wanted = rule.count == 0 ? 0 : element_count(form, modifiers, index);
  if (rule.role == Role::Address || rule.role == Role::TensorAddress)
    return operand.shape == Shape::Address && std::ssize(operand.elements) == wanted;
  if (rule.count == OperandRule::kPerMove && operand.shape != Shape::Vector) return false;
  if (operand.shape != Shape::Scalar && operand.shape != Shape::Vector) return false;
  if (operand.offset != 0) return false;
  if (operand.suffix[0] != 0 && rule.selection == Selection::None) return false;
  if (rule.purpose == Purpose::SourceSize || rule.purpose == Purpose::IgnoreSource) {
    const bool is_predicate =
        operand.atom.is_register() && function.type_of(operand.atom) == Type::Pred;
    if (is_predicate != (rule.purpose == Purpose::IgnoreSource)) return false;
  }
  const int count = operand.shape == Shape::Scalar ? 1 : static_cast<int>(operand.elements.size());
  if (wanted == OperandRule::kParts)
    return (count == 2 || count == 4) && count <= size_of(rule.type.resolve(modifiers));
  // One element may stand with or without braces, where there could be more.
  if (operand.shape == Shape::Vector && wanted == 0 && form.op != Op::Mov) return false;
  return count == std::max(wanted, 1);
}

bool operands_fit(const Form& form, const Modifiers& modifiers, std::span<const Operand> operands,
                  const ir::Function& function) {
  const std::vector<OperandRule>& rules = form.operands;
  if (operands.size() > rules.size()) return false;
  if (operands.size() < rules.size() && !rules[operands.size()].optional) return false;
  return first_misfit(form, modifiers, operands, function) == operands.size();
}

Mod space_modifier_of(const ir::Instruction& instruction, std::size_t operand) {
  const std::int8_t space = instruction.form->operands[operand].space;
  return space == OperandRule::kAlwaysGeneric ? Mod::None
                                              : instruction.modifiers.space_modifier(space);
}

}  // namespace

Type TypeRule::resolve(const Modifiers& modifiers) const {
  if (from == From::Fixed) return fixed;
  const Type type = modifiers.type(from == From::Second ? 1 : 0).value();
  return from == From::TwiceFirst ? twice_as_wide(type) : type;
}

bool modifiers_fit(std::span<const Slot> slots, const Modifiers& modifiers) {
  return fill_slots(slots, modifiers, [](Mod, const Slot&) {});
}

std::size_t first_misfit(const Form& form, const Modifiers& modifiers,
                         std::span<const Operand> operands, const ir::Function& function) {
  std::size_t i = 0;
  while (i < operands.size() && operand_fits(form, modifiers, i, operands[i], function)) ++i;
  return i;
}

const Form* find_form(Op op, const Modifiers& modifiers, std::span<const Operand> operands,
                      const ir::Function& function) {
  Recent& recent = Recent::slot_for(op, modifiers);
  if (recent.form != nullptr && recent.form->op == op && recent.modifiers == modifiers &&
      operands_fit(*recent.form, modifiers, operands, function))
    return recent.form;
  for (const Form* form : forms_of(op)) {
    if (modifiers_fit(slots_of(*form), modifiers) &&
        operands_fit(*form, modifiers, operands, function)) {
      recent.remember(*form, modifiers);
      return form;
    }
  }
  return nullptr;
}

const Form* find_form(Op op, const Modifiers& modifiers) {
  for (const Form* form : forms_of(op)) {
    if (modifiers_fit(slots_of(*form), modifiers)) return form;
  }
  return nullptr;
}

Needs needs_of(const ir::Instruction& instruction) {
  const Recent& recent = Recent::slot_for(instruction.form->op, instruction.modifiers);
  Needs needs = recent.form == instruction.form && recent.modifiers == instruction.modifiers
                    ? recent.needs
                    : work_out_needs(*instruction.form, instruction.modifiers);
  for (const Operand& operand : instruction.operands) {
    if (operand.atom.kind == Atom::Kind::Special)
      needs.include(info_of(static_cast<Special>(operand.atom.index)).needs);
  }
  return needs;
}

Type operand_type(const Form& form, const Modifiers& modifiers, std::size_t operand) {
  const OperandRule& rule = form.operands[operand];
  if (!is_matrix(rule)) return rule.type.resolve(modifiers);
  const Mod format = format_of_matrix(form.op, modifiers, rule.count);
  const bool is_whole = format == Mod::F32 || format == Mod::F64 || format == Mod::S32;
  return is_whole ? type_holding(format) : Type::B32;
}

Type operand_type(const ir::Instruction& instruction, std::size_t operand) {
  const Type type = operand_type(*instruction.form, instruction.modifiers, operand);
  if (instruction.form->operands[operand].count != OperandRule::kParts) return type;
  return untyped_of_size(size_of(type) /
                         static_cast<int>(instruction.operands[operand].elements.size()));
}

int element_count(const Form& form, const Modifiers& modifiers, std::size_t operand) {
  const OperandRule& rule = form.operands[operand];
  if (is_matrix(rule)) return registers_of_matrix(form.op, modifiers, rule.count);
  switch (rule.count) {
    case OperandRule::kPerModifier: return modifiers.width();
    case OperandRule::kPerRank: return modifiers.rank();
    case OperandRule::kPerInnerRank: return modifiers.rank() - 2;
    case OperandRule::kPerMove:
      return modifiers.width() * (modifiers.has(Mod::Move16x256b)   ? 4
                                  : modifiers.has(Mod::Move16x128b) ? 2
                                                                    : 1);
    default: return rule.count;
  }
}

std::optional<std::size_t> find_operand(const ir::Instruction& instruction, Purpose purpose) {
  for (std::size_t i = 0; i < instruction.operands.size(); ++i) {
    if (instruction.form->operands[i].purpose == purpose) return i;
  }
  return std::nullopt;
}

Space operand_space(const ir::Instruction& instruction, std::size_t operand) {
  return space_of(space_modifier_of(instruction, operand)).value_or(Space::Generic);
}

bool is_cluster_address(const ir::Instruction& instruction, std::size_t operand) {
  return space_modifier_of(instruction, operand) == Mod::SharedCluster;
}

MatrixFormats matrix_formats(Op op, const Modifiers& modifiers) {
  const Mod first = modifiers.format(0);
  const Mod second = modifiers.format(1);
  const Mod third = modifiers.format(2);
  if (second == Mod::None) return {first, first, first, first};
  // wmma.mma does not name factors that are f16.
  if (third == Mod::None) return {first, Mod::F16, Mod::F16, second};
  return {first, second, third, op == Op::Wgmma ? first : modifiers.format(3)};
}

int stored_bits(Mod format, const Modifiers& modifiers) {
  return format == Mod::E2m1 && modifiers.shape().k == 32 ? 8 : bits_in(format);
}

int scales_in_row(const Modifiers& modifiers) {
  if (!modifiers.has(Mod::BlockScale)) return 0;
  if (modifiers.has(Mod::KindMxf8f6f4)) return 1;
  return modifiers.pick({Mod::Scales4, Mod::Block16}) != Mod::None ? 4 : 2;
}

Call parts_of_call(const ir::Instruction& call) {
  Call parts;
  for (std::size_t i = 0; i < call.operands.size(); ++i) {
    const std::span<const Atom> atoms = call.operands[i].atoms();
    switch (call.form->operands[i].role) {
      case Role::Results: parts.results = atoms; break;
      case Role::Arguments: parts.arguments = atoms; break;
      case Role::Targets: parts.targets = atoms[0]; break;
      default: parts.callee = atoms[0];
    }
  }
  return parts;
}

}  // namespace ptxgen::isa
