#pragma once

#include <fmt/format.h>

#include <ptxgen/dsl/builder.hpp>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_set>
#include <vector>

#include "dsl/checked_forms.hpp"
#include "dsl/known_values.hpp"
#include "dsl/shared_memory.hpp"
#include "ir/ir.hpp"

namespace ptxgen::detail {

struct Formula;
class HostView;

/// One entry under construction. Every instruction of the DSL passes through emit(), which holds
/// it against the instruction table and the target.
class Emitter {
 public:
  /// While one lives, instructions and errors belong to its line. The outermost wins, so that a
  /// library function which uses the DSL can name its caller.
  class Blame {
   public:
    Blame(Emitter& emitter, Site site) : emitter_(emitter), outer_(emitter.blamed_) {
      if (!outer_) emitter_.blamed_ = site;
    }
    ~Blame() { emitter_.blamed_ = outer_; }
    Blame(const Blame&) = delete;
    Blame& operator=(const Blame&) = delete;

   private:
    Emitter& emitter_;
    std::optional<Site> outer_;
  };

  /// Where `break` and `continue` go; nowhere, if they are forbidden.
  struct Loop {
    ir::Atom next;
    ir::Atom end;
  };

  Emitter(std::string_view name, Target target, Dim3 block, Site site);
  static Emitter& of(const Builder& k) { return *k.emitter_; }

  /// For a builder that another language drives: while it is set, each instruction belongs to the
  /// line that it gives. Returns the one that it replaces.
  using Locator = Site (*)();
  Locator locate_with(Locator locator) { return std::exchange(locator_, locator); }
  /// The line that an instruction or an error belongs to, given the one that asked for it.
  Site blamed(Site site) const { return locator_ != nullptr ? locator_() : blamed_.value_or(site); }

  Target target() const { return target_; }
  Dim3 block() const { return block_; }
  /// The entry so far.
  const ir::Function& function() const { return function_; }

  template <class... Args>
  [[noreturn]] void fail(Site site, fmt::format_string<Args...> format, Args&&... args) const {
    throw BuildError(blamed(site), fmt::format(format, std::forward<Args>(args)...));
  }

  // Values.

  /// A new register, valid until the current block ends.
  Value temporary(Type type, std::string_view name = {});
  Value variable(Type type, std::string_view name = {});
  /// A variable as an immutable value of the current block, which must not assign to it.
  Value pinned(Value variable) const;
  /// A value as an operand. Throws if it is out of scope, moved from, or another builder's.
  ir::Atom atom(const Use& use) const;
  /// As atom(), but a constant is first moved into a register.
  ir::Atom register_for(const Use& use);
  ir::Operand vector(std::span<const Value> values, Site site);
  ir::Operand address(const Pointer& pointer, Site site);
  /// A predicate as a guard: nothing if it is constantly true.
  ir::Atom guard(const Use& condition, bool negated = false);
  Value special(isa::Special special, u64 axis = 0);
  /// The thread's rank in its block, x fastest.
  Value thread_index();

  // Statements.

  void emit(Site site, isa::Op op, const isa::Modifiers& modifiers,
            std::vector<ir::Operand> operands = {}, ir::Atom guard = {});
  /// The same for an instruction that is spelled out.
  void emit(Site site, std::string_view mnemonic, std::vector<ir::Operand> operands = {},
            ir::Atom guard = {});
  /// Emits an instruction whose first operand is a new register, and returns that.
  Value compute(Type result, Site site, isa::Op op, const isa::Modifiers& modifiers,
                std::span<const ir::Atom> sources);
  /// As compute(), but reuses the result of an earlier instruction that is still in scope.
  Value compute_once(Type result, Site site, const Computation& computation);
  void move(const Value& to, const Use& from);
  void comment(std::string_view text);
  /// Adds a directive just after a label. False, and nothing is added, anywhere else.
  bool begin_block_with(std::string directive);
  /// The last statement, if it is an instruction.
  const ir::Instruction* last_instruction() const;
  /// Whether any instruction so far may read or write global memory.
  bool has_touched_global_memory() const;

  ir::Atom label(std::string_view name);
  void place(const ir::Atom& label);
  /// Takes a label back, if it is the last statement.
  bool unplace(const ir::Atom& label);
  /// Values that are made between these two end at the second.
  void begin_block();
  void end_block();
  bool is_open(u32 block) const { return block_is_open_[block]; }
  u32 current_block() const { return current_block_; }
  std::vector<Loop>& loops() { return loops_; }

  // Declarations.

  /// Declares a parameter and loads it.
  Value input(const Input& input, Site site);
  const std::vector<Input>& inputs() const { return inputs_; }
  /// Which input a register was loaded from, if any.
  std::optional<std::size_t> input_in(const ir::Atom& reg) const;
  /// Throws unless the operand depends on scalar inputs alone.
  Formula formula(const ir::Atom& of, Site site) const;
  void add_view(std::shared_ptr<const HostView> view) { views_.push_back(std::move(view)); }
  /// Declares a tensor map as a parameter, and gives its generic address.
  Value tensor_map(std::string_view name, Site site);
  std::size_t parameter_count() const { return function_.parameters.size(); }
  Pointer allocate_shared(std::string_view name, u64 bytes, u64 alignment, Site site);
  SharedMemory& shared_memory() { return shared_memory_; }
  /// Each of these declares something once, and gives its symbol.
  ir::Atom string(std::string_view text);
  ir::Atom external(ir::Function prototype);
  /// A new array in local memory.
  ir::Atom local(std::string_view name, u64 bytes);
  void describe(std::string_view text);
  void tune(std::string_view directive, std::vector<u32> values);

  struct Finished {
    Module module;
    std::vector<Input> inputs;
    std::vector<std::shared_ptr<const HostView>> views;
    std::size_t dynamic_shared_bytes;
  };
  Finished finish(Site site);

 private:
  std::string unique_symbol(std::string_view name, Site site);
  ir::Atom add_parameter(const ir::Variable& formal);
  u32 registers_named(std::string stem, Type type);
  void check_open(Site site) const;
  /// Gives an instruction its form. Throws if it has none, or if the target lacks it.
  void check(isa::Op op, ir::Instruction& instruction, Site site);
  std::vector<ir::Comment> header(std::size_t dynamic_shared_bytes) const;

  Target target_;
  Dim3 block_;
  ir::Function function_;
  /// What the module declares before the entry.
  std::vector<ir::Item> items_;
  Version version_;
  std::vector<Input> inputs_;
  std::vector<ir::Atom> input_registers_;
  std::vector<std::shared_ptr<const HostView>> views_;
  std::vector<ir::Comment> description_;
  SharedMemory shared_memory_;
  std::unordered_set<std::string> symbols_;
  std::vector<bool> block_is_open_{true};
  u32 current_block_ = 0;
  std::vector<u32> outer_blocks_;
  std::vector<Loop> loops_;
  KnownValues known_values_;
  CheckedForms checked_forms_;
  std::array<std::optional<u32>, static_cast<std::size_t>(Type::F64) + 1> unnamed_registers_;
  /// A tile asks for many registers of one name.
  std::tuple<std::string, Type, u32> last_named_;
  std::optional<Site> blamed_;
  Locator locator_ = nullptr;
  bool is_finished_ = false;
};

/// The member mask of an exchange in which the whole warp takes part.
constexpr ir::Atom kAllLanes{ir::Atom::Kind::Integer, false, 0, ~u64{0}};

/// The emitter of the first operand that has one; null if all are constants.
inline Emitter* emitter_of(std::initializer_list<Use> uses) {
  for (const Use& use : uses) {
    if (use.value.emitter != nullptr) return use.value.emitter;
  }
  return nullptr;
}

constexpr bool is_half(Type type) { return type == Type::F16 || type == Type::BF16; }

/// The type that `mov` and `selp` use for values of a type, which is also that of their registers.
Type register_type(Type type);

/// A constant as an operand.
ir::Atom constant_atom(const Value& constant);

}  // namespace ptxgen::detail
