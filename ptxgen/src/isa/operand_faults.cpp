// Holds the operands and modifiers of one instruction against its row of the table.
#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "isa/faults.hpp"
#include "isa/table.hpp"

namespace ptxgen::isa {
namespace {

using ir::Atom;
using ir::Operand;
using Kind = Atom::Kind;
using Role = OperandRule::Role;
using Complaint = std::optional<std::string>;

Complaint find_pointer_fault(const Atom& base, const ir::Function& function) {
  if (base.is_symbol() || base.kind == Kind::Integer) return std::nullopt;
  if (base.is_register()) {
    const Type type = function.type_of(base);
    if (register_fits(type, Type::U32) || register_fits(type, Type::U64)) return std::nullopt;
  }
  return "must be addressed by a variable or a 32- or 64-bit integer";
}

Complaint find_bounds_fault(s64 value, const Bounds& bounds) {
  const auto [low, high, step] = bounds;
  if (step == 0 || (value >= low && value <= high && (value - low) % step == 0))
    return std::nullopt;
  if (low == high) return fmt::format("must be {}", low);
  if (low + step == high) return fmt::format("must be {} or {}", low, high);
  const std::string what = step == 1 ? "" : fmt::format("a multiple of {} ", step);
  return high == std::numeric_limits<int>::max()
             ? fmt::format("must be {}from {} up", what, low)
             : fmt::format("must be {}from {} to {}", what, low, high);
}

Complaint find_constant_fault(const Atom& constant, const OperandRule& rule, Type want) {
  const bool is_whole = constant.kind == Kind::Integer;
  const bool takes_floats = want == Type::F32 || want == Type::F64 ||
                            want == (constant.kind == Kind::Float32 ? Type::B32 : Type::B64);
  if (is_whole ? is_float(want) : !takes_floats) {
    return fmt::format("must be .{}, not {} constant", ptxgen::name_of(want),
                       is_whole ? "an integer" : "a floating-point");
  }
  return find_bounds_fault(static_cast<s64>(constant.value), rule.bounds);
}

Complaint find_special_fault(const Atom& atom, const OperandRule& rule, Type want) {
  const auto special = static_cast<Special>(atom.index);
  const SpecialInfo& info = info_of(special);
  // These were once narrower, and can still be read so.
  const bool has_grown = special <= Special::Nctaid || special == Special::Gridid;
  if (register_fits(info.type, want, rule.may_be_wider || has_grown)) return std::nullopt;
  return fmt::format("must be .{}, and {} is .{}", ptxgen::name_of(want), info.name,
                     ptxgen::name_of(info.type));
}

Complaint find_value_fault(const Atom& atom, const OperandRule& rule, Type want,
                           const ir::Function& function) {
  const bool may_be_negated = want == Type::Pred ? !rule.is_written() : rule.may_be_negated;
  if (atom.negated && !may_be_negated) return "cannot be negated";
  if (atom.is_register()) {
    const Type have = function.type_of(atom);
    if (register_fits(have, want, rule.may_be_wider)) return std::nullopt;
    return fmt::format("must be .{}, not .{}", ptxgen::name_of(want), ptxgen::name_of(have));
  }
  if (rule.is_written() || rule.needs_register) {
    if (atom.kind == Kind::Sink && rule.is_written() && (rule.may_be_sink || rule.count != 0))
      return std::nullopt;
    return "must be a register";
  }
  if (atom.is_literal()) return find_constant_fault(atom, rule, want);
  if (!rule.may_be_symbol || is_float(want)) return "must be a register or a constant";
  if (atom.kind == Kind::Special) return find_special_fault(atom, rule, want);
  if (atom.is_symbol() && want != Type::Pred && !rule.may_be_wider) return std::nullopt;
  return "must be a register or a constant";
}

Complaint find_atom_fault(const Atom& atom, const OperandRule& rule, Type want,
                          const ir::Function& function) {
  switch (rule.role) {
    case Role::Address: return find_pointer_fault(atom, function);
    case Role::TensorAddress:
      if (atom.is_symbol() ||
          (atom.is_register() && register_fits(function.type_of(atom), Type::U32)))
        return std::nullopt;
      return "must be addressed by a 32-bit register";
    case Role::Label: return atom.kind == Kind::Label ? Complaint() : "must be a label";
    case Role::Literal:
      if (atom.kind != Kind::Integer) return "must be an integer constant";
      return find_bounds_fault(static_cast<s64>(atom.value), rule.bounds);
    case Role::Targets:
      if (atom.kind == Kind::Targets || atom.is_symbol()) return std::nullopt;
      return "must name a list of targets or a prototype";
    case Role::Results:
    case Role::Arguments:
      if (atom.is_register() || atom.is_symbol() ||
          (rule.role == Role::Results ? atom.kind == Kind::Sink : atom.is_literal()))
        return std::nullopt;
      return "must list registers or .param variables";
    default: return find_value_fault(atom, rule, want, function);
  }
}

/// Of elements that each suit the instruction.
Complaint find_vector_fault(const Operand& vector, const ir::Function& function) {
  int bytes = 0;
  bool has_value = false;
  for (const Atom& atom : vector.elements) {
    has_value |= atom.kind != Kind::Sink;
    if (!atom.is_register()) continue;
    const int own = size_of(function.type_of(atom));
    if (bytes != 0 && own != bytes) return "must have registers of one size";
    bytes = own;
  }
  return has_value ? Complaint() : "must have a register";
}

/// The parser has seen to it that a selector is `b` or `h`, and then digits.
Complaint find_selector_fault(std::string_view selector, Selection selection) {
  const std::string_view digits = selector.substr(1);
  const auto names = [&](char unit, char highest) {
    return selector[0] == unit && *std::max_element(digits.begin(), digits.end()) <= highest;
  };
  const bool descends =
      std::adjacent_find(digits.begin(), digits.end(), std::less_equal()) == digits.end();
  const auto unless = [&](bool is_right, std::string_view wanted) {
    return is_right ? Complaint() : fmt::format("must select {}, not .{}", wanted, selector);
  };
  switch (selection) {
    case Selection::Halves:
      return unless(digits.size() == 2 && names('h', '3'), "two halves, as in .h32");
    case Selection::Bytes:
      return unless(digits.size() == 4 && names('b', '7'), "four bytes, as in .b7654");
    case Selection::HalfMask: return unless(descends && names('h', '1'), ".h0, .h1 or .h10");
    case Selection::ByteMask:
      return unless(descends && names('b', '3'), "bytes from 3 down to 0, as in .b310");
    default:
      return unless(digits.size() == 1 && (names('b', '3') || names('h', '1')),
                    "one of .b0 to .b3, .h0 and .h1");
  }
}

Complaint find_fault_in(const ir::Instruction& instruction, std::size_t index,
                        const ir::Function& function) {
  const Operand& operand = instruction.operands[index];
  const OperandRule& rule = instruction.form->operands[index];
  const bool is_any_pointer = rule.purpose == Purpose::Callee || instruction.op() == Op::Isspacep;
  if (is_any_pointer && rule.role == Role::In)
    return find_pointer_fault(operand.atoms()[0], function);
  const Type want = operand_type(instruction, index);
  for (const Atom& atom : operand.atoms()) {
    if (Complaint fault = find_atom_fault(atom, rule, want, function)) return fault;
  }
  if (operand.shape == Operand::Shape::Vector) return find_vector_fault(operand, function);
  if (rule.selection != Selection::None && operand.suffix[0] != 0)
    return find_selector_fault(operand.suffix_text(), rule.selection);
  if (rule.role != Role::Address) return std::nullopt;
  for (const Atom& coordinate : operand.elements) {
    if (const Complaint fault = find_value_fault(coordinate, {}, Type::S32, function))
      return "has a coordinate that " + *fault;
  }
  return std::nullopt;
}

Complaint find_copy_size_fault(const ir::Instruction& copy) {
  const u64 bytes = copy.operands[2].atoms()[0].value;
  if (bytes == 16 || (copy.modifiers.has(Mod::Ca) && (bytes == 4 || bytes == 8)))
    return std::nullopt;
  return "the size must be 16 bytes, or with .ca, 4 or 8";
}

Complaint find_negation_fault(const ir::Instruction& vmad) {
  const bool of_product = vmad.operands[1].atom.negated != vmad.operands[2].atom.negated;
  const bool of_addend = vmad.operands[3].atom.negated;
  if (of_product && of_addend) return "the product and the addend cannot both be negated";
  if ((of_product || of_addend) && vmad.modifiers.has(Mod::Po))
    return "with .po, nothing can be negated";
  return std::nullopt;
}

/// A quick test that most operands pass: a bare register that suits its type.
bool is_plainly_right(const ir::Instruction& instruction, std::size_t index,
                      const ir::Function& function) {
  const Operand& operand = instruction.operands[index];
  const OperandRule& rule = instruction.form->operands[index];
  return (rule.role == Role::In || rule.role == Role::Out) && rule.count == 0 &&
         operand.atom.is_register() && !operand.atom.negated && !operand.second &&
         operand.suffix[0] == 0 &&
         register_fits(function.type_of(operand.atom), rule.type.resolve(instruction.modifiers));
}

Complaint find_first_fault(const ir::Instruction& instruction, const ir::Function& function,
                           bool is_tolerant) {
  const auto is_predicate = [&](const Atom& atom) {
    if (atom.kind == Kind::Special)
      return is_tolerant && info_of(static_cast<Special>(atom.index)).type == Type::Pred;
    return atom.is_register() && function.type_of(atom) == Type::Pred;
  };
  if (instruction.guard && !is_predicate(instruction.guard)) return "the guard must be a predicate";
  if (instruction.op() == Op::CpAsync) {
    if (Complaint fault = find_copy_size_fault(instruction)) return fault;
  }
  if (instruction.op() == Op::Tcgen05Alloc) {
    const Atom& columns = instruction.operands[1].atom;
    if (columns.is_literal() && !std::has_single_bit(columns.value))
      return "the number of columns must be a power of two";
  }
  if (instruction.op() == Op::Vmad) {
    if (Complaint fault = find_negation_fault(instruction)) return fault;
  }
  for (std::size_t i = 0; i < instruction.operands.size(); ++i) {
    if (is_plainly_right(instruction, i, function)) continue;
    const Complaint fault = find_fault_in(instruction, i, function);
    if (fault && !(is_tolerant && is_tolerated(instruction, i, function)))
      return fmt::format("operand {} {}", i + 1, *fault);
    const Atom& second = instruction.operands[i].second;
    if (second && second.kind != Kind::Sink && !is_predicate(second))
      return "the operand after '|' must be a predicate";
  }
  return std::nullopt;
}

bool has_nothing_to_saturate(Type to, Type from) {
  if (!is_integer(to) || !is_integer(from)) return false;
  return is_signed(to) == is_signed(from) ? size_of(to) >= size_of(from)
                                          : is_signed(to) && size_of(to) > size_of(from);
}

}  // namespace

bool register_fits(Type have, Type want, bool may_be_wider) {
  if (have == want) return true;
  if (have == Type::Pred || want == Type::Pred || have == Type::B128) return false;
  const bool kinds_agree =
      is_untyped(have) || is_untyped(want) || (is_integer(have) && is_integer(want));
  return kinds_agree &&
         (may_be_wider ? size_of(have) >= size_of(want) : size_of(have) == size_of(want));
}

bool is_32_byte_access(Op op, const Modifiers& modifiers) {
  const Mod format = modifiers.format();
  return (op == Op::Ld || op == Op::St) && format != Mod::None && modifiers.width() >= 4 &&
         modifiers.width() * bits_in(format) == 256 &&
         (modifiers.space() == Space::Generic || modifiers.space() == Space::Global);
}

std::optional<std::string> find_modifier_fault(Op op, const Modifiers& modifiers) {
  switch (op) {
    case Op::Ld:
    case Op::Ldu:
    case Op::St:
    case Op::StAsync:
    case Op::Mov:
      if (modifiers.width() * bits_in(modifiers.format()) > 128 &&
          !is_32_byte_access(op, modifiers))
        return "a vector holds at most 16 bytes, or in global memory from sm_100, 32";
      break;
    case Op::Cvt:
      if (modifiers.has(Mod::Sat) &&
          has_nothing_to_saturate(modifiers.type(0).value(), modifiers.type(1).value()))
        return "there is nothing for .sat to do";
      break;
    case Op::MbarrierArrive:
    case Op::MbarrierArriveDrop:
    case Op::MbarrierExpectTx:
    case Op::MbarrierCompleteTx:
    case Op::MbarrierTestWait:
    case Op::MbarrierTryWait:
      if ((modifiers.pick({Mod::Relaxed, Mod::Acquire, Mod::Release}) == Mod::None) !=
          (modifiers.pick({Mod::Cta, Mod::Cluster}) == Mod::None))
        return "an ordering and a scope must be given together";
      break;
    case Op::Wgmma:
      if (const int n = modifiers.shape().n;
          modifiers.format() == Mod::S32 && n > 24 && n % 16 != 0)
        return "with integers, an n over 24 must be a multiple of 16";
      break;
    default: break;
  }
  return std::nullopt;
}

std::optional<std::string> find_operand_fault(const ir::Instruction& instruction,
                                              const ir::Function& function) {
  const Complaint fault = find_first_fault(instruction, function, false);
  return fault ? fault : find_modifier_fault(instruction.op(), instruction.modifiers);
}

std::optional<std::string> find_refused_operand(const ir::Instruction& instruction,
                                                const ir::Function& function) {
  return find_first_fault(instruction, function, true);
}

}  // namespace ptxgen::isa
