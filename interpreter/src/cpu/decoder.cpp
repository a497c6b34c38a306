#include "cpu/decoder.hpp"

#include <fmt/format.h>

#include <ptxgen/runtime/errors.hpp>
#include <unordered_set>

#include "cpu/invariants.hpp"
#include "cpu/roles.hpp"
#include "cpu/steps/mma_run.hpp"
#include "cpu/steps/steps.hpp"
#include "cpu/symbols.hpp"
#include "cpu/translate/translator.hpp"
#include "isa/specials.hpp"
#include "isa/table.hpp"
#include "ordering/barriers.hpp"
#include "ordering/split_updates.hpp"

namespace ptxgen::cpu {
namespace {

using ir::Atom;
using isa::Mod;
using isa::Op;
using Role = isa::OperandRule::Role;

/// For recursion and `alloca`, on top of one frame of each function. A GPU's default is 1 KiB.
constexpr std::size_t kSpareStackBytes = std::size_t{64} * 1024;
/// A group keeps a survey of each, which is as large as a register.
constexpr u16 kMostSettledAddresses = 128;

Routine::Builtin builtin_for(const ir::Function& function) {
  if (function.has_body) return Routine::Builtin::None;
  if (function.name == "vprintf" && function.parameters.size() == 2) return Routine::Builtin::Print;
  return function.name == "__assertfail" && function.parameters.size() == 5
             ? Routine::Builtin::AssertionFailure
             : Routine::Builtin::None;
}

bool is_plain_barrier(const ir::Instruction& barrier) {
  const Atom& number = barrier.operands[0].atom;
  return barrier.operands.size() == 1 && number.kind == Atom::Kind::Integer &&
         number.value < validator::Barriers::kCount;
}

class Decoder {
 public:
  Decoder(const Module& module, const Reach& reach, const ModuleData& data, const Simd& simd)
      : module_(module), simd_(simd), slots_(code_), callees_(reach.callees) {
    const ir::Function& entry = *reach.entry;
    code_.entry = &entry;
    // The validator has usually said this and more, but nothing below is safe without it.
    check(entry);
    for (const Callee& callee : callees_) check(*callee.function);
    symbols_.emplace(module.ir(), data, entry, callees_, code_, slots_);
  }

  Code decode() && {
    for (const Callee& callee : callees_)
      code_.routines[function_address(module_.ir(), *callee.function)] = decode_routine(callee);
    begin(*code_.entry, nullptr);
    code_.first_step = decode_body();
    if (needs_spare_stack_) code_.stack_bytes += kSpareStackBytes;
    code_.stack_bytes = round_up<std::size_t>(code_.stack_bytes, 16);
    for (const Step& step : code_.prologue) code_.settled_slots.insert(step.out[0].offset);
    for (const Code::SpecialRegister& special : code_.specials) {
      if (!special.slot.uniform) code_.settled_slots.insert(special.slot.offset);
    }
    number_accumulators(code_.steps);
    // The scalar level is what the others are held to.
    if (simd_.find_kernel != nullptr) MmaRun::find_all(code_.steps);
    code_.translator = Translator::make(code_, simd_);
    return std::move(code_);
  }

 private:
  std::string located(const ir::Origin& origin, std::string_view reason) const {
    return fmt::format("{}:{}:{}: {}", module_.name(), origin.line, origin.column, reason);
  }
  [[noreturn]] void reject(const ir::Instruction& instruction, std::string_view reason) const {
    throw JitError(fmt::format("cpu cannot load {}", module_.name()),
                   located(instruction.origin, reason));
  }
  [[noreturn]] void lack(const ir::Origin& origin, std::string_view what) const {
    throw Unsupported(located(origin, fmt::format("the interpreter does not support {}", what)));
  }

  void check(const ir::Function& function) const {
    for (const ir::Instruction& instruction : function.instructions()) {
      if (instruction.form == nullptr) {
        lack(instruction.origin, fmt::format("{} with {} operands", instruction.mnemonic(),
                                             instruction.operands.size()));
      }
      if (!can_run(*instruction.form)) lack(instruction.origin, instruction.mnemonic());
      if (const auto fault = isa::find_operand_fault(instruction, function))
        reject(instruction, fmt::format("{}: {}", instruction.mnemonic(), *fault));
    }
  }

  // Functions.

  void begin(const ir::Function& function, Routine* routine) {
    function_ = &function;
    slots_.begin(function);
    symbols_->begin(routine);
    guesses_ = find_guesses(function);
    split_updates_ = validator::find_split_updates(function);
    accumulators_ = find_accumulators(function);
    if (!accumulators_.empty()) mma_uses_ = add_mma_uses(function, code_);
    // They are written long after the instruction that names them.
    for (const u64 key : accumulators_) slots_.keep(key);
    if (routine == nullptr) invariants_ = find_invariants(function);
    for (const ir::Instruction* each : invariants_) settled_.insert(key_of(each->operands[0].atom));
    for (const u64 key : settled_) slots_.keep(key);
  }

  Routine decode_routine(const Callee& callee) {
    const ir::Function& function = *callee.function;
    Routine routine;
    routine.function = &function;
    routine.builtin = builtin_for(function);
    begin(function, &routine);
    for (const ir::Variable& variable : function.variables) {
      if (variable.space == Space::Param && variable.count == 0)
        lack(variable.origin, fmt::format("'{}', a parameter of no fixed size", variable.name));
    }
    for (const Atom& formal : function.parameters) add_places(formal, routine.parameters);
    for (const Atom& formal : function.results) add_places(formal, routine.results);
    routine.first_step = decode_body();
    if (callee.is_recursive) routine.saved = slots_.own();
    needs_spare_stack_ |= callee.is_recursive;
    code_.stack_bytes += routine.stack_bytes() + routine.frame_alignment;
    return routine;
  }

  /// Returns its first step.
  u32 decode_body() {
    const auto next_step = [this] { return static_cast<u32>(code_.steps.size()); };
    const u32 first = next_step();
    const std::size_t first_table = code_.jump_tables.size();
    std::vector<u32> label_steps(function_->labels.size());
    for (const ir::Statement& statement : function_->body) {
      if (const auto* label = std::get_if<ir::Label>(&statement)) {
        label_steps[label->index] = next_step();
      } else if (const auto* instruction = std::get_if<ir::Instruction>(&statement)) {
        decode(*instruction);
      }
    }
    code_.steps.push_back(implicit_return(function_->is_entry));
    for (Step& step : std::span(code_.steps).subspan(first)) {
      if (step.flow == Step::Flow::Branch) step.number = label_steps[step.number];
    }
    for (std::vector<u32>& table : std::span(code_.jump_tables).subspan(first_table)) {
      for (u32& target : table) target = label_steps[target];
    }
    return first;
  }

  // Operands.

  Slot slot_of(const ir::Instruction& instruction, const Atom& atom, Type type) {
    if (atom.is_register()) {
      Slot slot = slots_.of_register(atom);
      slot.is_last_use = slots_.is_last_use(atom, instruction);
      return slot;
    }
    if (atom.kind == Atom::Kind::Sink) return slots_.sink(type);
    if (atom.is_literal())
      return slots_.of_constant(isa::literal_bits(atom, type), type,
                                instruction.op() == Op::Mma || instruction.op() == Op::WmmaMma);
    if (atom.kind == Atom::Kind::Special) {
      if (const std::optional<Slot> reserved = symbols_->reserved_shared(atom)) return *reserved;
      const auto special = static_cast<isa::Special>(atom.index);
      Slot slot = slots_.of_special(special, atom.value);
      if (is_timer(special)) code_.steps.push_back(implicit_timer(slot, special));
      slot.negated = atom.negated;
      return slot;
    }
    if (const std::optional<Slot> address = symbols_->address_of(atom, type)) return *address;
    lack(instruction.origin,
         fmt::format("'{}', which is external, a texture or a surface", variable_of(atom)->name));
  }

  void add_slots(const ir::Instruction& instruction, const Atom& atom, Type type,
                 std::vector<Slot>& list) {
    list.push_back(slot_of(instruction, atom, type));
    if (type != Type::B128) return;
    list.push_back(atom.is_register()  ? slots_.of_register(atom, true)
                   : atom.is_literal() ? slots_.of_constant(0, type)
                                       : list.back());
  }

  const ir::Variable* variable_of(const Atom& atom) const {
    return atom.is_symbol() ? module_.ir().variable(*function_, atom) : nullptr;
  }

  Address decode_address(const ir::Instruction& instruction, std::size_t index) {
    const ir::Operand& operand = instruction.operands[index];
    Address address{.base = slot_of(instruction, operand.atom, Type::U64),
                    .space = isa::operand_space(instruction, index),
                    .offset = static_cast<u64>(operand.offset)};
    if (const ir::Variable* variable = variable_of(operand.atom)) {
      if (address.space != Space::Generic && address.space != variable->space) {
        reject(instruction,
               fmt::format("'{}' is .{}, not .{}", variable->name, isa::name_of(variable->space),
                           isa::name_of(address.space)));
      }
      address.space = symbols_->space_of(*variable);
    } else if (address.space == Space::Param && !function_->is_entry &&
               !instruction.modifiers.has(Mod::ParamEntry)) {
      address.space = Space::Local;
    }
    address.reaches_cluster =
        address.space == Space::Generic || isa::is_cluster_address(instruction, index);
    if (address.space == Space::Generic || address.space == Space::Shared)
      address.array = symbols_->array_of(operand.atom);
    const bool is_settled = operand.atom.is_symbol() ||
                            (operand.atom.is_register() && settled_.contains(key_of(operand.atom)));
    if (is_settled && address.space == Space::Shared && !address.reaches_cluster &&
        code_.settled_addresses < kMostSettledAddresses)
      address.settled = code_.settled_addresses++;
    return address;
  }

  u32 add_jump_table(const ir::Instruction& instruction, const Atom& list) {
    if (list.kind != Atom::Kind::Targets ||
        function_->target_lists[list.index].kind != ir::TargetList::Kind::Branches)
      reject(instruction, "brx.idx needs a list of .branchtargets");
    std::vector<u32>& table = code_.jump_tables.emplace_back();
    for (const Atom& label : function_->target_lists[list.index].targets)
      table.push_back(label.index);
    return static_cast<u32>(code_.jump_tables.size() - 1);
  }

  void decode_operands(const ir::Instruction& instruction, Step& step) {
    // Most literals say how to run an instruction, and are no sources of it.
    const bool has_literal_sources =
        step.operation.op == Op::Wgmma || isa::is_tcgen05(step.operation.op) ||
        step.operation.op == Op::TensormapReplace || instruction.form->effects == isa::Effect::None;
    std::size_t addresses = 0;
    for (std::size_t i = 0; i < instruction.operands.size(); ++i) {
      const ir::Operand& operand = instruction.operands[i];
      const isa::OperandRule& rule = instruction.form->operands[i];
      if (rule.role == Role::Address) {
        step.addresses.at(addresses++) = decode_address(instruction, i);
        for (const Atom& coordinate : operand.elements)
          step.in.push_back(slot_of(instruction, coordinate, Type::S32));
      } else if (rule.role == Role::Label) {
        step.number = operand.atom.index;
      } else if (rule.role == Role::Targets) {
        step.number = add_jump_table(instruction, operand.atom);
      } else if (rule.role == Role::Literal && !has_literal_sources) {
        step.number = static_cast<u32>(operand.atom.value);
      } else if (rule.purpose != isa::Purpose::CachePolicy) {
        std::vector<Slot>& list = rule.is_written() ? step.out : step.in;
        for (const Atom& atom : operand.atoms())
          add_slots(instruction, atom, isa::operand_type(instruction, i), list);
        if (operand.second) list.push_back(slot_of(instruction, operand.second, Type::Pred));
      }
    }
    if (step.operation.reads_carry) step.in.push_back(slots_.carry());
    if (step.operation.writes_carry) step.out.push_back(slots_.carry());
  }

  // Calls.

  /// False unless the atom is a register, a number or a variable of the frame.
  bool add_places(const Atom& atom, std::vector<Place>& places, Type literal_type = Type::B64) {
    if (const ir::Variable* variable = variable_of(atom)) {
      const std::optional<Place> place = symbols_->place_of(*variable);
      if (place) places.push_back(*place);
      return place.has_value();
    }
    if (atom.is_register()) {
      const int bytes = size_of(function_->type_of(atom));
      places.push_back({slots_.of_register(atom), static_cast<u32>(std::clamp(bytes, 1, 8))});
      return bytes <= 8;
    }
    if (atom.kind == Atom::Kind::Sink) places.push_back({slots_.sink(Type::B64), 8});
    if (atom.is_literal())
      places.push_back({slots_.of_constant(isa::literal_bits(atom, literal_type), Type::B64), 8});
    return atom.kind == Atom::Kind::Sink || atom.is_literal();
  }

  /// The type in which a number is passed as a call's nth argument.
  static Type type_of_argument(const ir::Function* callee, std::size_t n, const Atom& literal) {
    if (callee == nullptr || n >= callee->parameters.size())
      return literal.kind == Atom::Kind::Float32 ? Type::F32 : Type::B64;
    const Atom& formal = callee->parameters[n];
    return formal.is_register() ? callee->type_of(formal) : callee->variables[formal.index].type;
  }

  u32 decode_call(const ir::Instruction& instruction) {
    const isa::Call call = isa::parts_of_call(instruction);
    const ir::Function* callee = module_.ir().function(call.callee);
    if (callee != nullptr && !callee->has_body && builtin_for(*callee) == Routine::Builtin::None)
      lack(instruction.origin,
           fmt::format("a call to '{}', which the module does not define", callee->name));
    CallSite site;
    site.callee = slot_of(instruction, call.callee, Type::U64);
    bool can_pass = true;
    for (const Atom& atom : call.arguments)
      can_pass &=
          add_places(atom, site.arguments, type_of_argument(callee, site.arguments.size(), atom));
    for (const Atom& atom : call.results)
      can_pass &= !atom.is_literal() && add_places(atom, site.results);
    if (!can_pass)
      lack(instruction.origin,
           "passing anything but numbers, registers of up to 64 bits and .param variables");
    code_.calls.push_back(std::move(site));
    return static_cast<u32>(code_.calls.size() - 1);
  }

  // Instructions.

  void rewrite_as_addition(const ir::Instruction& cvta, Step& step) {
    if (step.operation.type != Type::U64) lack(cvta.origin, "generic addresses of 32 bits");
    const ir::Variable* variable = variable_of(cvta.operands[1].atom);
    const u64 window =
        window_of(variable != nullptr ? symbols_->space_of(*variable) : cvta.modifiers.space());
    step.in.push_back(slots_.of_constant(step.has(Mod::To) ? 0 - window : window, Type::U64));
    step.operation = {Op::Add, {Mod::U64}};
  }

  bool mentions_accumulators(const ir::Instruction& instruction) const {
    bool mentions = false;
    ir::Instruction::for_each_atom(instruction, [&](const Atom& atom) {
      mentions |= atom.is_register() && accumulators_.contains(key_of(atom));
    });
    return mentions;
  }

  void describe_effects(Step& step) {
    validator::MemoryEffects& memory = step.memory =
        validator::memory_effects_of(*step.instruction);
    if (guesses_.contains(step.instruction)) memory.treat_as_guess();
    if (split_updates_.contains(step.instruction)) memory.treat_as_split_update();
    if (const auto use = mma_uses_.find(step.instruction); use != mma_uses_.end())
      step.mma_use = use->second;
    const bool is_fence = memory.act == validator::MemoryEffects::Act::Fence;
    code_.has_fence |= is_fence;
    code_.can_release |= memory.releases && (is_fence || memory.signals);
    code_.can_acquire |=
        memory.observes && (step.operation.op == Op::Ld || !step.out[0].is_last_use);
  }

  void decode(const ir::Instruction& instruction) {
    const Op op = instruction.op();
    Step step;
    step.instruction = &instruction;
    step.operation = {op, instruction.modifiers, instruction.operands};
    if (instruction.guard) step.guard = slot_of(instruction, instruction.guard, Type::Pred);
    op == Op::Call ? void(step.number = decode_call(instruction))
                   : decode_operands(instruction, step);
    slots_.finish(instruction);

    if (op == Op::Cvta) rewrite_as_addition(instruction, step);
    if (op == Op::Ret && function_->is_entry) step.operation.op = Op::Exit;
    if (op == Op::Mov && !accumulators_.empty() && mentions_accumulators(instruction))
      code_.steps.push_back(implicit_products(step));
    describe_effects(step);
    needs_spare_stack_ |= op == Op::Alloca || op == Op::Stacksave || op == Op::Stackrestore;
    code_.has_cluster_barrier |= op == Op::BarrierClusterArrive || op == Op::BarrierClusterWait;
    implement(step, simd_);
    if (step.flow == Step::Flow::Barrier) {
      step.is_plain_barrier = is_plain_barrier(instruction);
      code_.has_partial_barrier |= !step.is_plain_barrier;
    }
    if (invariants_.contains(&instruction)) {
      code_.prologue.push_back(step);
      step.is_hoisted = true;
      step.action = [](const Step&, Group&, LaneMask) {};
    }
    code_.steps.push_back(std::move(step));
  }

  const Module& module_;
  const Simd& simd_;
  Code code_;
  Slots slots_;
  const std::vector<Callee>& callees_;
  std::optional<Symbols> symbols_;
  bool needs_spare_stack_ = false;

  const ir::Function* function_ = nullptr;
  std::set<const ir::Instruction*> guesses_;
  std::set<const ir::Instruction*> split_updates_;
  std::map<const ir::Instruction*, u32> mma_uses_;
  std::unordered_set<u64> accumulators_;
  std::unordered_set<const ir::Instruction*> invariants_;
  std::unordered_set<u64> settled_;  ///< the keys of their results
};

}  // namespace

const Code& DecodedEntry::code() const {
  if (const auto* lack = std::get_if<Unsupported>(&outcome)) throw *lack;
  return std::get<Code>(outcome);
}

std::vector<DecodedEntry> decode(const Module& module, const ModuleData& data, const Simd& simd) {
  if (module.ir().address_size != 64)
    throw Unsupported(fmt::format("{}: the interpreter needs .address_size 64", module.name()));
  std::vector<DecodedEntry> entries;
  for (const Reach& reach : reach_of_entries(module)) {
    try {
      entries.push_back({Decoder(module, reach, data, simd).decode()});
    } catch (const Unsupported& lack) {
      entries.push_back({lack});
    }
  }
  return entries;
}

}  // namespace ptxgen::cpu
