#include "dsl/emitter.hpp"

#include <algorithm>
#include <limits>

#include "dsl/names.hpp"
#include "isa/semantics.hpp"
#include "isa/table.hpp"

namespace ptxgen::detail {
namespace {

using ir::Atom;
using isa::Mod;
using isa::Op;

std::string_view default_stem(Type type) {
  switch (type) {
    case Type::Pred: return "%p";
    case Type::B16: return "%h";
    case Type::B32: return "%r";
    case Type::B64: return "%rd";
    case Type::F32: return "%f";
    default: return "%fd";
  }
}

}  // namespace

Type register_type(Type type) {
  if (type == Type::Pred || type == Type::F32 || type == Type::F64) return type;
  return isa::untyped_of_size(std::max(size_of(type), 2));
}

Atom constant_atom(const Value& constant) {
  if (constant.type == Type::F32) return {Atom::Kind::Float32, false, 0, constant.bits};
  if (constant.type == Type::F64) return {Atom::Kind::Float64, false, 0, constant.bits};
  return {Atom::Kind::Integer, false, 0, isa::extend(constant.bits, constant.type)};
}

void Emitter::check_open(Site site) const {
  if (is_finished_) fail(site, "this builder has already finished its kernel");
}

u32 Emitter::registers_named(std::string stem, Type type) {
  std::vector<ir::Registers>& all = function_.registers;
  while (true) {
    const auto found =
        std::find_if(all.begin(), all.end(), [&](const auto& r) { return r.name == stem; });
    const auto index = static_cast<u32>(found - all.begin());
    if (found == all.end()) all.push_back({stem, type, 0});
    if (all[index].type == type) return index;
    stem += '_';
  }
}

Value Emitter::temporary(Type type, std::string_view name) {
  const Type stored = register_type(type);
  std::optional<u32>& unnamed = unnamed_registers_[static_cast<std::size_t>(stored)];
  if (name.empty() && !unnamed)
    unnamed = registers_named(std::string(default_stem(stored)), stored);
  auto& [last_name, last_type, last_index] = last_named_;
  if (!name.empty() && (name != last_name || stored != last_type))
    last_named_ = {std::string(name), stored, registers_named(stem_for(name), stored)};
  const u32 index = name.empty() ? *unnamed : last_index;
  return {Value::Kind::Temporary,
          type,
          index,
          current_block_,
          function_.registers[index].count.value()++,
          this};
}

Value Emitter::variable(Type type, std::string_view name) {
  Value value = temporary(type, name);
  value.kind = Value::Kind::Variable;
  return value;
}

Value Emitter::pinned(Value variable) const {
  variable.kind = Value::Kind::Temporary;
  variable.block = current_block_;
  return variable;
}

Atom Emitter::atom(const Use& use) const {
  const Value& value = use.value;
  if (value.is_constant()) return constant_atom(value);
  if (value.kind == Value::Kind::MovedFrom) fail(use.site, "this variable has been moved from");
  if (value.emitter != this) fail(use.site, "this value belongs to another builder");
  if (!block_is_open_[value.block]) {
    fail(use.site,
         "this value was made in a block that has ended; assign it to a k.var() declared outside "
         "the block");
  }
  return Atom::reg(value.registers, value.bits);
}

Atom Emitter::register_for(const Use& use) {
  if (!use.value.is_constant()) return atom(use);
  const Value copy = temporary(use.value.type);
  move(copy, use);
  return atom({copy, use.site});
}

ir::Operand Emitter::vector(std::span<const Value> values, Site site) {
  std::vector<Atom> atoms;
  atoms.reserve(values.size());
  for (const Value& value : values) atoms.push_back(register_for({value, site}));
  return ir::Operand::vector(std::move(atoms));
}

ir::Operand Emitter::address(const Pointer& pointer, Site site) {
  const Atom base = atom({pointer.base, site});
  using Limits = std::numeric_limits<s32>;
  if (pointer.offset >= Limits::min() && pointer.offset <= Limits::max())
    return ir::Operand::address(base, pointer.offset);
  if (pointer.space == Space::Shared)
    fail(site, "{} bytes is too far for a shared address", pointer.offset);
  const Value far =
      compute_once(Type::U64, site, {Op::Add, {Mod::U64}, {base, Atom::integer(pointer.offset)}});
  return ir::Operand::address(atom({far, site}), 0);
}

Atom Emitter::guard(const Use& condition, bool negated) {
  if (condition.value.is_constant() && (condition.value.bits != 0) != negated) return {};
  Atom predicate = register_for(condition);
  predicate.negated = negated;
  return predicate;
}

Value Emitter::special(isa::Special special, u64 axis) {
  const Atom source{Atom::Kind::Special, false, static_cast<u32>(special), axis};
  return compute_once(Type::U32, {}, {Op::Mov, {Mod::U32}, {source}});
}

Value Emitter::thread_index() {
  const u32 extents[] = {block_.x, block_.y, block_.z};
  Value index = Value::constant(Type::U32, 0);
  for (u64 axis = 3; axis-- > 0;) {
    if (extents[axis] == 1) continue;
    const Value position = special(isa::Special::Tid, axis);
    index =
        multiply_add({index, {}}, {Value::constant(Type::U32, extents[axis]), {}}, {position, {}});
  }
  return index;
}

void Emitter::check(Op op, ir::Instruction& instruction, Site site) {
  const isa::Modifiers& modifiers = instruction.modifiers;
  const std::vector<ir::Operand>& operands = instruction.operands;
  const isa::Form* form = isa::find_form(op, modifiers, operands, function_);
  if (form == nullptr) {
    std::string mnemonic;
    isa::append_mnemonic(mnemonic, op, modifiers);
    if (isa::find_form(op, modifiers) == nullptr)
      fail(site, "there is no instruction {}", mnemonic);
    fail(site, "{} does not take these {} operands, counting its result", mnemonic,
         operands.size());
  }
  instruction.form = form;
  if (const auto fault = isa::find_operand_fault(instruction, function_))
    fail(site, "{}: {}", instruction.mnemonic(), *fault);
  const isa::Needs needs = isa::needs_of(instruction);
  if (needs.sm > target_.sm) {
    fail(site, "{} needs sm_{}, and the target is {}", instruction.mnemonic(), needs.sm,
         target_.name());
  }
  version_ = std::max(version_, needs.version_on(target_));
  if (const auto lack = needs.find_lack(version_, target_))
    fail(site, "{} {}, and the target is {}", instruction.mnemonic(), *lack, target_.name());
}

void Emitter::emit(Site site, Op op, const isa::Modifiers& modifiers,
                   std::vector<ir::Operand> operands, Atom guard) {
  check_open(site);
  const isa::Form* form = checked_forms_.find(op, modifiers, operands, function_);
  ir::Instruction instruction{
      form, modifiers, guard, std::move(operands), {}, {.site = blamed(site)}};
  if (form == nullptr || guard) {
    check(op, instruction, site);
    checked_forms_.pass(instruction.form);
  }
  function_.body.emplace_back(std::move(instruction));
}

void Emitter::emit(Site site, std::string_view mnemonic, std::vector<ir::Operand> operands,
                   Atom guard) {
  const std::optional<isa::Mnemonic> words = isa::read_mnemonic(mnemonic);
  if (!words) fail(site, "there is no instruction {}", mnemonic);
  emit(site, words->op, words->modifiers, std::move(operands), guard);
}

Value Emitter::compute(Type result, Site site, Op op, const isa::Modifiers& modifiers,
                       std::span<const Atom> sources) {
  const Value value = temporary(result);
  std::vector<ir::Operand> operands;
  operands.reserve(1 + sources.size());
  operands.emplace_back(atom({value, site}));
  operands.insert(operands.end(), sources.begin(), sources.end());
  emit(site, op, modifiers, std::move(operands));
  return value;
}

Value Emitter::compute_once(Type result, Site site, const Computation& computation) {
  check_open(site);
  Value& known = known_values_[computation];
  if (known.is_constant() || !block_is_open_[known.block]) {
    const auto& sources = computation.sources;
    known = compute(result, site, computation.op, computation.modifiers,
                    {sources.begin(), std::find(sources.begin(), sources.end(), Atom{})});
  }
  // Signed and unsigned results may come of one instruction, and each ends with its own block.
  Value value = pinned(known);
  value.type = result;
  return value;
}

void Emitter::move(const Value& to, const Use& from) {
  const Type stored = register_type(to.type);
  const Type type =
      stored == register_type(from.value.type) ? stored : isa::untyped_of_size(size_of(stored));
  emit(from.site, Op::Mov, {isa::modifier_for(type)}, {atom({to, from.site}), atom(from)});
}

void Emitter::comment(std::string_view text) {
  function_.body.emplace_back(ir::Comment::from(text));
}

bool Emitter::begin_block_with(std::string directive) {
  if (function_.body.empty() || !std::holds_alternative<ir::Label>(function_.body.back()))
    return false;
  function_.body.emplace_back(ir::Directive{std::move(directive)});
  return true;
}

const ir::Instruction* Emitter::last_instruction() const {
  return function_.body.empty() ? nullptr : std::get_if<ir::Instruction>(&function_.body.back());
}

bool Emitter::has_touched_global_memory() const {
  return std::any_of(function_.body.begin(), function_.body.end(), [](const auto& statement) {
    const auto* instruction = std::get_if<ir::Instruction>(&statement);
    return instruction != nullptr && !isa::is_tcgen05(instruction->op()) &&
           includes(instruction->form->effects,
                    isa::Effect::ReadsMemory | isa::Effect::WritesMemory) &&
           (instruction->modifiers.has(isa::Mod::Global) ||
            instruction->modifiers.space() == Space::Generic);
  });
}

Atom Emitter::label(std::string_view name) {
  const auto index = static_cast<u32>(function_.labels.size());
  function_.labels.push_back(fmt::format("${}{}", name, index));
  return {Atom::Kind::Label, false, index};
}

void Emitter::place(const Atom& label) { function_.body.emplace_back(ir::Label{label.index}); }

bool Emitter::unplace(const Atom& label) {
  if (function_.body.empty() || function_.body.back() != ir::Statement(ir::Label{label.index}))
    return false;
  function_.body.pop_back();
  return true;
}

void Emitter::begin_block() {
  outer_blocks_.push_back(std::exchange(current_block_, static_cast<u32>(block_is_open_.size())));
  block_is_open_.push_back(true);
}

void Emitter::end_block() {
  block_is_open_[std::exchange(current_block_, outer_blocks_.back())] = false;
  outer_blocks_.pop_back();
}

}  // namespace ptxgen::detail
