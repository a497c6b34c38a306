// The IR: PTX with its names resolved and its nested scopes flattened.
//
// The builder and the parser both make it; the printer and the interpreter both read it. Equality
// compares the program and ignores where it came from.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <ptxgen/error.hpp>
#include <ptxgen/target.hpp>
#include <ptxgen/type.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "isa/vocabulary.hpp"

namespace ptxgen::isa {
struct Form;
}

namespace ptxgen::ir {

/// The smallest part of an operand. Its kind says what `index` and `value` hold.
struct Atom {
  enum class Kind : std::uint8_t {
    None,
    Register,        ///< Function::registers[index], number `value` of a range
    Integer,         ///< `value`, in two's complement
    Float32,         ///< the bits `value`
    Float64,         ///< the bits `value`
    Special,         ///< isa::Special `index`; `value` is its axis or number
    Label,           ///< Function::labels[index]
    LocalSymbol,     ///< the address of Function::variables[index], plus `value` bytes
    ModuleSymbol,    ///< the address of Module::items[index], plus `value` bytes
    GenericAddress,  ///< `generic(name)` in an initialiser, as for ModuleSymbol
    Sink,            ///< `_`
    Targets,         ///< Function::target_lists[index]
  };

  Kind kind = Kind::None;
  bool negated = false;  ///< `!p`, or in a video instruction, `-r`
  u32 index = 0;
  u64 value = 0;

  static Atom reg(u32 index, u64 number = 0) { return {Kind::Register, false, index, number}; }
  static Atom integer(s64 value) { return {Kind::Integer, false, 0, static_cast<u64>(value)}; }

  bool is_register() const { return kind == Kind::Register; }
  bool is_literal() const { return kind >= Kind::Integer && kind <= Kind::Float64; }
  bool is_symbol() const { return kind == Kind::LocalSymbol || kind == Kind::ModuleSymbol; }
  explicit operator bool() const { return kind != Kind::None; }
  bool operator==(const Atom&) const = default;
};

struct Operand {
  enum class Shape : std::uint8_t {
    Scalar,   ///< `atom`
    Address,  ///< `[atom+offset]`, or `[atom, {elements}]` with coordinates
    Vector,   ///< `{elements}`
    List,     ///< `(elements)`, in a call
    Element,  ///< `atom[second+offset]`, counting elements; only in an opaque instruction
  };

  Shape shape = Shape::Scalar;
  /// What follows a dot, padded with zeros: a video selector such as `b0`, or `unified`.
  std::array<char, 7> suffix{};
  Atom atom{};
  Atom second{};  ///< `atom|second` or `{elements}|second`; in an address, a sampler
  s64 offset = 0;
  std::vector<Atom> elements{};

  Operand() = default;
  Operand(Atom scalar) : atom(scalar) {}
  static Operand address(Atom base, s64 offset);
  static Operand vector(std::vector<Atom> elements);

  /// The elements of a vector or list, or else the one atom.
  std::span<const Atom> atoms() const;
  /// The suffix without its padding.
  std::string_view suffix_text() const;

  bool operator==(const Operand&) const = default;
};

/// A place in the program that the PTX was compiled from.
struct SourceLocation {
  u32 file = 0;  ///< a key of Module::source_files
  u32 line = 0;  ///< 0 if the place is not known
  u32 column = 0;

  auto operator<=>(const SourceLocation&) const = default;
};

/// Where a piece of IR stands in its module's text, and which C++ line built it, if any did.
struct Origin {
  int line = 0;
  int column = 0;
  Site site{};
  SourceLocation source{};      ///< of an instruction, by the `.loc` in force
  SourceLocation inlined_at{};  ///< the outermost call, if `source` is in an inlined function

  bool operator==(const Origin& /*other*/) const { return true; }
};

struct Instruction {
  /// The row of the instruction table, or null for an opaque instruction, which has only its
  /// `spelling` and may have any effect.
  const isa::Form* form = nullptr;
  isa::Modifiers modifiers{};
  Atom guard{};
  std::vector<Operand> operands{};
  std::string spelling{};
  Origin origin{};

  isa::Op op() const;
  /// The opcode and its modifiers, as written.
  std::string mnemonic() const;

  /// Calls `visit` on the guard and on every atom of every operand.
  template <class Self, class Visit>
  static void for_each_atom(Self& instruction, Visit visit) {
    if (instruction.guard) visit(instruction.guard);
    for (auto& operand : instruction.operands) {
      if (operand.atom) visit(operand.atom);
      if (operand.second) visit(operand.second);
      for (auto& element : operand.elements) visit(element);
    }
  }

  bool operator==(const Instruction&) const = default;
};

/// The place of Function::labels[index]. Labels are numbered in the order of their places.
struct Label {
  u32 index = 0;
  bool operator==(const Label&) const = default;
};

/// A comment on a line of its own: printable ASCII, without the slashes.
struct Comment {
  std::string text;

  /// Replaces whatever could end the comment, or upset the driver, so that any text stays text.
  static Comment from(std::string_view text);
  bool operator==(const Comment&) const = default;
};

/// A directive that is kept as text because it does not change what a program computes:
/// `.loc`, `.pragma`, `.file`, `.section` and `.alias`. What they say is also decoded.
struct Directive {
  std::string text;
  bool operator==(const Directive&) const = default;
};

using Statement = std::variant<Instruction, Label, Comment, Directive>;

/// `.reg .type name`, or with a count, the range `name<count>`.
/// The parser splits a vector register into one of these for each element.
struct Registers {
  std::string name;
  Type type = Type::B32;
  std::optional<u32> count{};
  Origin origin{};

  std::string name_of(u64 number) const { return count ? name + std::to_string(number) : name; }
  bool operator==(const Registers&) const = default;
};

enum class Linkage : std::uint8_t { Internal, Visible, Extern, Weak, Common };

/// What a variable of an opaque type stands for. Its `type` is B64.
enum class Handle : std::uint8_t { None, Texture, Sampler, Surface };

/// A named piece of memory, or a parameter.
struct Variable {
  std::string name;
  Space space = Space::Global;
  Type type = Type::B8;
  Linkage linkage = Linkage::Internal;
  u32 align = 0;               ///< as declared, or 0
  std::optional<u64> count{};  ///< elements, if an array; 0 for `[]`
  std::string attributes{};    ///< `.ptr .global .align 16` and the like
  std::vector<Atom> initializer{};
  Origin origin{};
  /// `0xFF00(name)`: initializer[key] stands for just this byte of its address, 0 being the lowest.
  std::map<std::size_t, int> address_bytes{};
  Handle handle = Handle::None;
  std::string handle_fields{};  ///< a handle's initialiser, as text

  u64 bytes() const { return count.value_or(1) * static_cast<u64>(size_of(type)); }
  u64 alignment() const { return align != 0 ? align : static_cast<u64>(size_of(type)); }
  /// Whether it names the shared memory that a launch adds.
  bool is_dynamic_shared() const { return space == Space::Shared && count == 0; }

  bool operator==(const Variable&) const = default;
};

/// A directive between a function's signature and its body: `.reqntid 128`.
struct Tuning {
  enum class Kind : std::uint8_t {
    RequiredBlock,      ///< `.reqntid`
    MaxBlock,           ///< `.maxntid`
    MinBlocksPerSm,     ///< `.minnctapersm`
    MaxRegisters,       ///< `.maxnreg`
    RequiredCluster,    ///< `.reqnctapercluster`
    ExplicitCluster,    ///< `.explicitcluster`
    MaxClusterRank,     ///< `.maxclusterrank`
    BlocksAreClusters,  ///< `.blocksareclusters`
    NoReturn,           ///< `.noreturn`
    Other,
  };

  Kind kind = Kind::Other;
  std::string name;
  std::vector<u32> values;
  Origin origin{};

  static Tuning named(std::string_view name, std::vector<u32> values);
  bool operator==(const Tuning&) const = default;
};

/// Where a `brx.idx` or an indirect call may go.
struct TargetList {
  enum class Kind : std::uint8_t {
    Branches,   ///< `.branchtargets`: `targets` are labels
    Calls,      ///< `.calltargets`: `targets` are functions
    Prototype,  ///< `.callprototype`: any function with these results and parameters
  };

  std::string name;
  Kind kind = Kind::Branches;
  std::vector<Atom> targets{};
  /// A `.reg` formal has the space Generic.
  std::vector<Variable> results{};
  std::vector<Variable> parameters{};
  std::vector<Tuning> tuning{};
  Origin origin{};

  bool operator==(const TargetList&) const = default;
};

struct Function {
  std::string name;
  Linkage linkage = Linkage::Internal;
  bool is_entry = false;
  bool has_body = false;
  /// A formal is a LocalSymbol, or for a `.reg` formal of a `.func`, a Register.
  std::vector<Atom> results{};
  std::vector<Atom> parameters{};
  std::vector<Tuning> tuning{};
  std::vector<Registers> registers{};
  std::vector<Variable> variables{};
  std::vector<std::string> labels{};
  std::vector<Statement> body{};
  std::vector<TargetList> target_lists{};
  std::string attributes{};  ///< `.attribute(...)`
  /// For a declaration, the item that gives it a body later on, or that `.alias` names.
  std::optional<u32> definition{};
  /// The lenient parser had to leave something out, so no analysis can be trusted.
  bool is_damaged = false;
  Origin origin{};

  /// The statements of the body that are instructions.
  std::vector<std::reference_wrapper<Instruction>> instructions();
  std::vector<std::reference_wrapper<const Instruction>> instructions() const;
  Type type_of(const Atom& reg) const { return registers[reg.index].type; }

  bool operator==(const Function&) const = default;
};

using Item = std::variant<Variable, Function, Directive>;

struct Module {
  std::vector<Comment> header{};
  Version version{};
  Target target{};
  std::vector<std::string> target_options{};  ///< `debug` and the like
  u32 address_size = 64;
  std::vector<Item> items{};
  std::map<u32, std::string> source_files{};  ///< by `.file`
  Origin version_origin{};
  Origin target_origin{};

  /// The variable that a symbol names, or null if it names a function.
  const Variable* variable(const Function& scope, const Atom& symbol) const;
  /// The function that an atom names, or null. It is the definition, if the module has one.
  const Function* function(const Atom& symbol) const;

  bool operator==(const Module&) const = default;
};

}  // namespace ptxgen::ir
