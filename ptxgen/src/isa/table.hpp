// The instruction table: the one statement of which instructions exist, what their operands are,
// what they do besides computing a value, and where they are available.
#pragma once

#include <bitset>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/ir.hpp"
#include "isa/vocabulary.hpp"

namespace ptxgen::isa {

enum class Effect : std::uint8_t {
  None = 0,  ///< a function of one thread's operands; isa::evaluate() defines it
  ReadsMemory = 1,
  WritesMemory = 2,
  OrdersMemory = 4,
  WarpCollective = 8,
  Asynchronous = 16,
  ControlFlow = 32,
};

constexpr Effect operator|(Effect a, Effect b) {
  return static_cast<Effect>(static_cast<unsigned>(a) | static_cast<unsigned>(b));
}
constexpr bool includes(Effect all, Effect some) {
  return (static_cast<unsigned>(all) & static_cast<unsigned>(some)) != 0;
}

/// An operand's type: fixed, or taken from the instruction's type modifiers.
struct TypeRule {
  enum class From : std::uint8_t { Fixed, First, Second, TwiceFirst };

  From from = From::Fixed;
  Type fixed = Type::B32;

  constexpr TypeRule(Type type) : fixed(type) {}
  constexpr TypeRule(From source) : from(source) {}
  Type resolve(const Modifiers& modifiers) const;
};

struct OperandRule {
  enum class Role : std::uint8_t { Out, In, Literal, Address, Label };
  /// A count that follows `.v2`, `.x4` and the like.
  static constexpr int kPerModifier = -1;
  /// Two or four equal parts of the type, as in `mov.b64 d, {low, high}`.
  static constexpr int kParts = -2;

  Role role = Role::In;
  TypeRule type = Type::B32;
  int count = 0;                 ///< elements in braces; 0 for a scalar
  bool optional = false;         ///< may be left out, with all that follow
  bool may_be_wider = false;     ///< the register may be wider than the type
  bool may_be_symbol = false;    ///< a variable's address or a special register will do
  bool takes_predicate = false;  ///< may be followed by `|p`
};

/// One row of the table.
struct Form {
  Op op = Op::Unknown;
  /// Space-separated slots. A slot is a list of choices, `.a|.b`; with `?` it may stay empty.
  /// `$name` stands for a list that table.cpp defines.
  std::string_view modifiers{};
  std::vector<OperandRule> operands{};
  Needs needs{};
  Effect effects = Effect::None;
};

/// One slot of Form::modifiers, compiled.
struct Slot {
  std::bitset<static_cast<std::size_t>(Mod::None)> choices;
  bool optional = false;
};

std::span<const Form> all_forms();
const std::vector<Slot>& slots_of(const Form& form);

/// The row with these modifiers whose operands have these shapes, or null.
const Form* find_form(Op op, const Modifiers& modifiers, std::span<const ir::Operand> operands);
/// The first row with these modifiers, whatever its operands, or null.
const Form* find_form(Op op, const Modifiers& modifiers);

/// What an instruction that has a form asks of its module's version and target.
Needs needs_of(const ir::Instruction& instruction);

/// The type that an instruction reads or writes in each atom of one operand.
Type operand_type(const ir::Instruction& instruction, std::size_t operand);

/// Says why modifiers that fit a form cannot go together, if they cannot.
std::optional<std::string> find_modifier_fault(Op op, const Modifiers& modifiers);

/// Says what is wrong with an instruction that has a form, if anything is.
std::optional<std::string> find_operand_fault(const ir::Instruction& instruction,
                                              const ir::Function& function);

}  // namespace ptxgen::isa
