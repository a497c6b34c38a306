// The instruction table: the one statement of which instructions exist, what their operands are,
// what they do besides computing a value, and where they are available. Its rows are in rows/.
#pragma once

#include <bitset>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/ir.hpp"
#include "isa/vocabulary.hpp"

namespace ptxgen::isa {

enum class Effect : std::uint16_t {
  None = 0,  ///< a function of one thread's operands; isa::evaluate() defines it
  ReadsMemory = 1,
  WritesMemory = 2,
  OrdersMemory = 4,
  WarpCollective = 8,
  Asynchronous = 16,
  ControlFlow = 32,
  ReadsCarry = 64,
  WritesCarry = 128,
  Machine = 256,  ///< asks or changes how the machine is laid out: mapa, alloca, setmaxnreg
  Hint = 512,     ///< changes only how fast a program runs: prefetch, nanosleep, createpolicy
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

/// What an operand is for, where its place differs among the rows of an opcode.
enum class Purpose : std::uint8_t {
  Other,
  // Addresses.
  Source,       ///< is read
  Destination,  ///< is written
  Updated,      ///< is read and written, as by atom and cp.reduce
  Mbarrier,
  TensorMap,  ///< with coordinates, in a tensor copy
  // Values.
  Size,          ///< bytes to copy
  SourceSize,    ///< bytes of those that cp.async reads
  IgnoreSource,  ///< a predicate that has cp.async read none
  CachePolicy,
  CtaMask,  ///< the blocks that a multicast goes to
  Im2colOffsets,
  MemberMask,
  BarrierId,
  Count,  ///< threads at a barrier; arrivals or bytes at an mbarrier
  Stride,
  Callee,
  Control,  ///< an address, a descriptor or a count that steers a `tcgen05` instruction
};

/// The constants that an operand may be: from `low` to `high`, in steps of `step`.
struct Bounds {
  int low = 0;
  int high = 0;
  int step = 0;  ///< 0 allows any constant
};

/// What may follow a register of a video instruction.
enum class Selection : std::uint8_t {
  None,
  Part,      ///< one byte or half of it: `.b2`, `.h1`
  Halves,    ///< two of the four halves of a and b: `.h30`
  Bytes,     ///< four of their eight bytes: `.b7420`
  HalfMask,  ///< the halves of the result that count: `.h1`, `.h10`
  ByteMask,  ///< the bytes that do: `.b310`
};

struct OperandRule {
  enum class Role : std::uint8_t {
    Out,
    In,
    Literal,
    Address,
    TensorAddress,  ///< in tensor memory. It is in brackets, and is otherwise a source like any
    Label,
    InOut,      ///< wgmma's accumulators
    Results,    ///< a call's list, of registers or `.param` variables, which it writes
    Arguments,  ///< a call's list, of those or constants, which it reads
    Targets,    ///< an ir::TargetList, or for a call, an array of functions
  };
  /// A count that follows `.v2`, `.x4` and the like.
  static constexpr int kPerModifier = -1;
  /// Two or four equal parts of the type, as in `mov.b64 d, {low, high}`.
  static constexpr int kParts = -2;
  /// A tensor's rank, for coordinates; and two fewer, for im2col's offsets.
  static constexpr int kPerRank = -3;
  static constexpr int kPerInnerRank = -4;
  /// One thread's share of what `tcgen05.ld` or `tcgen05.st` moves.
  static constexpr int kPerMove = -5;
  /// One thread's share of a matrix, whose format also decides the operand's type.
  static constexpr int kMatrixA = -6;
  static constexpr int kMatrixB = -7;
  static constexpr int kMatrixC = -8;
  static constexpr int kMatrixD = -9;
  /// For `space`: an address that is generic whatever the modifiers say.
  static constexpr std::int8_t kAlwaysGeneric = -1;

  Role role = Role::In;
  TypeRule type = Type::B32;
  int count = 0;                 ///< elements in braces, or coordinates; 0 for a scalar
  bool optional = false;         ///< may be left out, with all that follow
  bool may_be_wider = false;     ///< the register may be wider than the type
  bool may_be_symbol = false;    ///< a variable's address or a special register will do
  bool takes_predicate = false;  ///< may be followed by `|p`
  bool needs_predicate = false;  ///< must be
  bool may_be_sink = false;      ///< `_` will do for a scalar result
  bool may_be_negated = false;   ///< `-r` will do
  bool needs_register = false;   ///< a constant will not
  Selection selection = Selection::None;
  Purpose purpose = Purpose::Other;
  std::int8_t space = 0;  ///< which of the instruction's state spaces an address is in
  Bounds bounds{};

  constexpr bool is_written() const {
    return role == Role::Out || role == Role::InOut || role == Role::Results;
  }
  /// Whether the registers that it names are read; those of an address are.
  constexpr bool is_read() const { return role != Role::Out && role != Role::Results; }
};

/// One row of the table.
struct Form {
  Op op = Op::Unknown;
  /// Space-separated slots. A slot is a list of choices, `.a|.b`; with `?` it may stay empty.
  /// `$name` stands for a list that table.cpp defines. `.a@78/90` needs ISA 7.8 and sm_90.
  std::string modifiers{};
  std::vector<OperandRule> operands{};
  Needs needs{};
  Effect effects = Effect::None;
};

/// One slot of Form::modifiers, compiled.
struct Slot {
  std::bitset<static_cast<std::size_t>(Mod::None)> choices;
  bool optional = false;
  std::vector<std::pair<Mod, Needs>> floors{};
};

std::span<const Form> all_forms();
std::span<const Form* const> forms_of(Op op);
const std::vector<Slot>& slots_of(const Form& form);
std::vector<Slot> compile_slots(std::string_view modifiers);

/// Whether the modifiers fill the slots. They may come in any order, except among types,
/// among spaces and among layouts.
bool modifiers_fit(std::span<const Slot> slots, const Modifiers& modifiers);
/// The row with these modifiers that suits these operands of `function`, or null.
const Form* find_form(Op op, const Modifiers& modifiers, std::span<const ir::Operand> operands,
                      const ir::Function& function);
/// The first row with these modifiers, whatever its operands, or null.
const Form* find_form(Op op, const Modifiers& modifiers);

// What follows is for instructions that have a form.

/// What an instruction asks of its module's version and target.
Needs needs_of(const ir::Instruction& instruction);

/// The type that an instruction reads or writes in each atom of one operand.
Type operand_type(const ir::Instruction& instruction, std::size_t operand);
/// The same before there are operands: of the whole, for one that is made of parts.
Type operand_type(const Form& form, const Modifiers& modifiers, std::size_t operand);
/// How many elements or coordinates an operand has in braces: 0 for a scalar, or else kParts.
int element_count(const Form& form, const Modifiers& modifiers, std::size_t operand);

/// The place of the operand with a purpose, if the instruction has one.
std::optional<std::size_t> find_operand(const ir::Instruction& instruction, Purpose purpose);

/// The state space of an Address operand.
Space operand_space(const ir::Instruction& instruction, std::size_t operand);
/// Whether that space is `.shared::cluster`, so that the address may be another block's.
bool is_cluster_address(const ir::Instruction& instruction, std::size_t operand);

/// The formats of the elements in D = A * B + C. A load or store of one matrix has four alike.
struct MatrixFormats {
  Mod d;
  Mod a;
  Mod b;
  Mod c;
};
MatrixFormats matrix_formats(Op op, const Modifiers& modifiers);
/// The bits that an element takes in a register. Among fp8 an fp4 has a byte, and lies in its
/// middle.
int stored_bits(Mod format, const Modifiers& modifiers);
/// How many block scales a row of A has in one MMA: 0, 1, 2 or 4.
int scales_in_row(const Modifiers& modifiers);

/// The parts of a `call`.
struct Call {
  std::span<const ir::Atom> results;
  ir::Atom callee;  ///< a function's symbol, or a register
  std::span<const ir::Atom> arguments;
  ir::Atom targets;  ///< only of an indirect call
};
Call parts_of_call(const ir::Instruction& call);

/// Says why modifiers that fit a form cannot go together, if they cannot.
std::optional<std::string> find_modifier_fault(Op op, const Modifiers& modifiers);

/// Says what is wrong with an instruction's operands or modifiers, if anything is.
std::optional<std::string> find_operand_fault(const ir::Instruction& instruction,
                                              const ir::Function& function);

}  // namespace ptxgen::isa
