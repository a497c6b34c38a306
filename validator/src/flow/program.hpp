// A function as the analyses see it: one list of steps, with its calls inlined, in which every
// operand is a numbered register.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "ir/ir.hpp"
#include "isa/semantics.hpp"
#include "isa/table.hpp"
#include "ordering/effects.hpp"

namespace ptxgen::validator {

constexpr u32 kNone = ~u32{0};

using FunctionSet = std::set<const ir::Function*>;

/// A variable in memory. Each inlined call has its own `.local` ones.
struct Object {
  const ir::Variable* variable = nullptr;
  u64 offset = 0;  ///< in its state space, if that is shared or local
  /// A device function's parameter, whose address, once taken, is that of a local copy.
  bool is_passed = false;

  Space space() const { return variable->space; }
};

/// A register, or a constant that is treated as one.
struct Register {
  enum class Kind : std::uint8_t { Variable, Constant, Special, Symbol };

  Kind kind = Kind::Variable;
  Type type = Type::B64;
  u32 index = 0;  ///< an isa::Special, or a symbol's object
  u64 value = 0;  ///< a constant's bits, a special register's axis, or an offset from a symbol
  const ir::Registers* declaration = nullptr;  ///< of a variable, whose number is then `value`

  std::string name() const;
};

struct Operand {
  u32 reg = kNone;
  u32 node = kNone;  ///< where the value comes from, once a ValueGraph has been built
  bool negated = false;
  isa::Purpose purpose = isa::Purpose::Other;

  explicit operator bool() const { return reg != kNone; }
};

struct Address {
  Operand base;
  u64 offset = 0;
  Space space = Space::Generic;
  bool reaches_cluster = false;  ///< it may be in another block's shared memory
};

struct Step {
  /// What it came from: for the moves that pass arguments and results, the call.
  const ir::Instruction* instruction = nullptr;
  /// Op::Unknown if nothing is known of it, and Op::Call for a call that could not be inlined.
  isa::Operation operation;
  isa::Effect effects = isa::Effect::None;
  MemoryEffects memory;
  Operand guard;
  std::vector<Operand> in;
  std::vector<u32> out;
  std::vector<Address> addresses;
  std::vector<u32> targets;  ///< the steps that it may branch to

  isa::Op op() const { return operation.op; }
  bool has(isa::Mod mod) const { return instruction->modifiers.has(mod); }
  /// Whether the instruction table lacks its instruction.
  bool is_foreign() const { return !instruction->spelling.empty(); }
  /// Whether isa::evaluate() gives its result.
  bool is_arithmetic() const;
  /// Whether it only moves a value, or packs or unpacks one.
  bool is_move() const { return op() == isa::Op::Mov; }
  /// Whether it arrives at one of the block's 16 barriers.
  bool is_barrier() const { return op() == isa::Op::Bar || op() == isa::Op::Barrier; }
  /// Whether a thread that executes it never goes on to the next step.
  bool leaves() const;
  /// The operand or the address with a purpose, or null.
  const Operand* operand(isa::Purpose purpose) const;
  const Address* address(isa::Purpose purpose) const;

  /// Calls `visit` on the guard, on each source, and on the base of each address.
  template <class Self, class Visit>
  static void for_each_source(Self& step, Visit visit) {
    if (step.guard) visit(step.guard);
    for (auto& operand : step.in) visit(operand);
    for (auto& address : step.addresses) visit(address.base);
  }
};

struct Program {
  /// Shared arrays are placed at multiples of this, so that only their indices can misalign them.
  static constexpr u64 kSharedAlignment = 128;

  /// The root's instructions are valid, where the table knows them; those of `unsound` may not be.
  Program(const ir::Module& module, const ir::Function& root, const FunctionSet& unsound);

  const ir::Function* function;
  std::vector<const ir::Function*> inlined;
  std::vector<Step> steps;  ///< the last one exits
  std::vector<Register> registers;
  std::vector<Object> objects;
  u64 dynamic_shared_offset = 0;
  u64 local_bytes = 0;

  bool contains(isa::Op op) const;
  /// The values of a directive such as `.reqntid`, padded with ones.
  std::optional<Dim3> tuning(ir::Tuning::Kind kind) const;
};

}  // namespace ptxgen::validator
