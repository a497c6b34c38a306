// Writes out operands such as `r+4`, `array+4` and `array[r]` as ptxas computes them, so that
// nothing after the parser meets an operand that is more than a name or a number.
#include <algorithm>
#include <bit>

#include "isa/table.hpp"
#include "text/grammar.hpp"

namespace ptxgen::text {
namespace {

using ir::Atom;
using ir::Operand;
using isa::Mod;
using isa::Op;
using Role = isa::OperandRule::Role;
using Shape = Operand::Shape;

bool holds_integer(Type type) {
  return (is_integer(type) || is_untyped(type)) && size_of(type) <= 8;
}

Mod integer_of(int bytes, bool is_signed = false) {
  const auto first = static_cast<int>(is_signed ? Mod::S8 : Mod::U8);
  return static_cast<Mod>(first + std::countr_zero(static_cast<unsigned>(bytes)));
}

Type type_of_name(const Atom& atom, const ir::Function& function) {
  return atom.is_register() ? function.type_of(atom)
                            : isa::info_of(static_cast<isa::Special>(atom.index)).type;
}

/// Adds unguarded instructions to a function, each with a new register for its result.
class Writer {
 public:
  Writer(Reader& reader, ir::Function& function, const ir::Origin& origin)
      : reader_(reader), function_(function), origin_(origin) {}

  /// The sum wraps in the register's own width.
  Atom sum(const Atom& name, s64 addend, int bytes) {
    const Type type = type_of_name(name, function_);
    const int own = size_of(type);
    const Atom first = name.is_register() ? name : emit(Op::Mov, {integer_of(own)}, {name});
    const Atom total = emit(Op::Add, {integer_of(own)}, {first, Atom::integer(addend)});
    return resized(total, bytes, is_signed(type));
  }

  Atom address(const Atom& symbol, int bytes) {
    return resized(emit(Op::Mov, {integer_of(std::max(bytes, 4))}, {symbol}), bytes);
  }

  /// The distance into the array has 32 bits.
  Atom element(const Operand& operand, u64 stride, bool is_generic) {
    const Atom index = sum(operand.second, operand.offset, 4);
    const Atom distance =
        emit(Op::Mul, {Mod::Lo, Mod::U32}, {index, Atom::integer(static_cast<s64>(stride))});
    const Mod space = isa::modifier_for(reader_.module.variable(function_, operand.atom)->space);
    const Atom start =
        is_generic ? emit(Op::Cvta, {space, Mod::U64}, {operand.atom}) : address(operand.atom, 8);
    return emit(Op::Add, {Mod::U64}, {start, resized(distance, 8)});
  }

  Atom resized(const Atom& value, int bytes, bool is_signed = false) {
    const int own = size_of(function_.type_of(value));
    if (own == bytes) return value;
    return emit(Op::Cvt, {integer_of(bytes, is_signed), integer_of(own, is_signed)}, {value});
  }

 private:
  Atom emit(Op op, const isa::Modifiers& modifiers, std::initializer_list<Atom> sources) {
    reader_.lexer.spend(reader_.lexer.declarations);
    reader_.lexer.spend(reader_.lexer.statements);
    const Atom result = Atom::reg(next_index(function_.registers));
    function_.registers.push_back({.name = reader_.scopes.flatten("%computed"),
                                   .type = isa::untyped_of_size(size_of(modifiers.type().value())),
                                   .origin = origin_});
    ir::Instruction instruction{.modifiers = modifiers, .operands = {result}, .origin = origin_};
    instruction.operands.insert(instruction.operands.end(), sources.begin(), sources.end());
    instruction.form = isa::find_form(op, modifiers, instruction.operands, function_);
    function_.body.emplace_back(std::move(instruction));
    return result;
  }

  Reader& reader_;
  ir::Function& function_;
  const ir::Origin& origin_;
};

/// The instruction with only the first name of each computed operand, and its row if it has one.
ir::Instruction stripped(ir::Instruction instruction, const isa::Mnemonic& words,
                         std::span<const Computed> operands, const ir::Function& function) {
  const bool takes_address = words.op == Op::Mov || words.op == Op::Cvta;
  for (const Computed& each : operands) {
    Operand& operand = instruction.operands[each.place];
    operand.offset = 0;
    if (operand.shape == Shape::Element)
      operand = takes_address ? Operand(operand.atom) : Operand::address(operand.atom, 0);
  }
  instruction.modifiers = words.modifiers;
  instruction.form = isa::find_form(words.op, words.modifiers, instruction.operands, function);
  return instruction;
}

bool can_write_out(const Operand& operand, const ir::Instruction& plain, std::size_t place,
                   const ir::Function& function) {
  const isa::OperandRule& rule = plain.form->operands[place];
  const bool is_element = operand.shape == Shape::Element;
  if (const Atom& name = is_element ? operand.second : operand.atom; !name.is_symbol()) {
    const Type type = type_of_name(name, function);
    if (name.negated || !holds_integer(type) || size_of(type) == 1) return false;
  }
  if (rule.role == Role::Address) return is_element;
  return rule.role == Role::In && !operand.atom.negated &&
         holds_integer(isa::operand_type(plain, place));
}

}  // namespace

void write_out(Reader& reader, ir::Function& function, const isa::Mnemonic& words,
               ir::Instruction& instruction, std::span<const Computed> operands) {
  if (words.op == Op::Call || isa::is_video(words.op)) return;
  ir::Instruction plain = stripped(instruction, words, operands, function);
  const auto suits = [&](const Computed& each) {
    return can_write_out(instruction.operands[each.place], plain, each.place, function);
  };
  if (plain.form == nullptr || !std::all_of(operands.begin(), operands.end(), suits)) return;

  Writer writer(reader, function, instruction.origin);
  for (const auto& [place, stride] : operands) {
    const Operand& written = instruction.operands[place];
    const isa::OperandRule& rule = plain.form->operands[place];
    const int bytes = size_of(isa::operand_type(plain, place));
    Atom& atom = plain.operands[place].atom;
    if (written.shape == Shape::Element) {
      const bool is_generic =
          rule.role == Role::Address && isa::operand_space(plain, place) == Space::Generic;
      atom = writer.resized(writer.element(written, stride, is_generic), bytes);
    } else if (!written.atom.is_symbol()) {
      atom = writer.sum(written.atom, written.offset, bytes);
    } else if (!rule.may_be_symbol || rule.may_be_wider) {
      atom = writer.address(written.atom, bytes);
    }
  }
  instruction.operands = std::move(plain.operands);
}

}  // namespace ptxgen::text
