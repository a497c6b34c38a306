#include "dsl/emitter.hpp"

#include <algorithm>
#include <limits>

#include "dsl/tidy.hpp"
#include "isa/semantics.hpp"
#include "isa/table.hpp"
#include "launch/describe.hpp"
#include "launch/limits.hpp"
#include "text/printer.hpp"

namespace ptxgen::detail {
namespace {

using ir::Atom;
using isa::Mod;
using isa::Op;

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kNameCharacters =
    "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

bool is_identifier(std::string_view name) {
  return !name.empty() && name.find_first_not_of(kNameCharacters) == std::string_view::npos &&
         name.find_first_of(kDigits) != 0 && name != "_";
}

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

/// A register's name is its stem and a number, so a stem ends in no digit and is no special's.
std::string stem_for(std::string_view name) {
  std::string stem = "%";
  for (const char c : name) stem += kNameCharacters.find(c) != std::string_view::npos ? c : '_';
  const bool is_special = isa::special_named(stem) || stem == "%pm" || stem == "%warpsize";
  if (is_special || kDigits.find(stem.back()) != std::string_view::npos) stem += '_';
  return stem;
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

Emitter::Emitter(std::string_view name, Target target, Dim3 block, Site site)
    : target_(target), block_(block), version_(target.first_version()) {
  function_.name = unique_symbol(name, site);
  if (function_.name != name) fail(site, "'{}' is a word of PTX, and cannot name a kernel", name);
  function_.linkage = ir::Linkage::Visible;
  function_.is_entry = function_.has_body = true;
  if (std::find(Target::all().begin(), Target::all().end(), target) == Target::all().end()) {
    fail(site, "{} is not one of Target::all()", target.name());
  }
  if (!is_valid_block(block)) {
    fail(site, "a block has 1 to {} threads, and at most {} along z, so it cannot be {}",
         kMaxThreadsPerBlock, kMaxBlock.z, ptxgen::describe(block));
  }
  function_.body.reserve(1024);
  tune(".reqntid", {block.x, block.y, block.z});
}

std::string Emitter::unique_symbol(std::string_view name, Site site) {
  if (!is_identifier(name))
    fail(site, "'{}' is not a name: use letters, digits and '_', and no digit first", name);
  std::string symbol(name);
  for (int n = 2; !symbols_.insert(symbol).second; ++n) symbol = fmt::format("{}_{}", name, n);
  return symbol;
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
  const u32 index = name.empty() ? *unnamed : registers_named(stem_for(name), stored);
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
         "this value was made in a block that has ended; assign it to a Var declared outside the "
         "block");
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

void Emitter::emit(Site site, Op op, const isa::Modifiers& modifiers,
                   std::vector<ir::Operand> operands, Atom guard) {
  check_open(site);
  const isa::Form* form = isa::find_form(op, modifiers, operands, function_);
  if (form == nullptr) {
    std::string mnemonic;
    isa::append_mnemonic(mnemonic, op, modifiers);
    if (isa::find_form(op, modifiers) == nullptr)
      fail(site, "there is no instruction {}", mnemonic);
    fail(site, "{} does not take these {} operands, counting its result", mnemonic,
         operands.size());
  }
  ir::Instruction instruction{
      form, modifiers, guard, std::move(operands), {}, {.site = blamed_.value_or(site)}};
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

const ir::Instruction* Emitter::last_instruction() const {
  return function_.body.empty() ? nullptr : std::get_if<ir::Instruction>(&function_.body.back());
}

bool Emitter::has_touched_global_memory() const {
  return std::any_of(function_.body.begin(), function_.body.end(), [](const auto& statement) {
    const auto* instruction = std::get_if<ir::Instruction>(&statement);
    return instruction != nullptr &&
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

Atom Emitter::add_parameter(const ir::Variable& formal) {
  const Atom symbol{Atom::Kind::LocalSymbol, false, static_cast<u32>(function_.variables.size())};
  function_.variables.push_back(formal);
  function_.parameters.push_back(symbol);
  return symbol;
}

Value Emitter::tensor_map(std::string_view name, Site site) {
  if (target_.sm < 90) fail(site, "tensor maps need sm_90, and the target is {}", target_.name());
  const Atom symbol = add_parameter({.name = unique_symbol(name, site),
                                     .space = Space::Param,
                                     .align = 64,
                                     .count = TensorMap::kBytes});
  const Value address = compute(Type::U64, site, Op::Mov, {Mod::U64}, std::array{symbol});
  return compute(Type::U64, site, Op::Cvta, {Mod::Param, Mod::U64},
                 std::array{atom({address, site})});
}

Value Emitter::input(const Input& input, Site site) {
  const auto has_name = [&](const Input& other) { return other.name == input.name; };
  if (std::any_of(inputs_.begin(), inputs_.end(), has_name))
    fail(site, "there is already an input named '{}'", input.name);
  if (size_of(input.type) == 0) fail(site, "a predicate cannot lie in memory; use u8");
  ir::Variable formal{.name = unique_symbol(input.name, site),
                      .space = Space::Param,
                      .type = input.is_buffer ? Type::U64 : input.type};
  if (input.is_buffer)
    formal.attributes = fmt::format(".ptr .global .align {}", size_of(input.type));
  const Atom symbol = add_parameter(formal);
  inputs_.push_back(input);

  const Value value = temporary(formal.type, input.name);
  emit(site, Op::Ld, {Mod::Param, isa::modifier_for(formal.type)},
       {atom({value, site}), ir::Operand::address(symbol, 0)});
  return value;
}

Pointer Emitter::allocate_shared(std::string_view name, u64 bytes, u64 alignment, Site site) {
  const u64 total = shared_memory_.end_with(bytes, alignment);
  if (total > target_.shared_bytes_per_block()) {
    fail(site, "'{}' brings shared memory to {} bytes, and {} has {} for a block", name, total,
         target_.name(), target_.shared_bytes_per_block());
  }
  shared_memory_.add(unique_symbol(name, site), bytes, alignment, function_.body.size());
  const Value base = temporary(Type::U32, name);
  emit(site, Op::Mov, {Mod::U32}, {atom({base, site}), Atom::integer(0)});
  return {Space::Shared, base, 0};
}

void Emitter::describe(std::string_view text) { description_.push_back(ir::Comment::from(text)); }

void Emitter::tune(std::string_view directive, std::vector<u32> values) {
  std::erase_if(function_.tuning, [&](const ir::Tuning& old) { return old.name == directive; });
  function_.tuning.push_back(ir::Tuning::named(directive, std::move(values)));
}

std::vector<ir::Comment> Emitter::header(std::size_t dynamic_shared_bytes) const {
  std::vector<ir::Comment> lines{
      {fmt::format("{}, generated by ptxgen for {}", function_.name, target_.name())}};
  lines.insert(lines.end(), description_.begin(), description_.end());
  lines.push_back({fmt::format("Block: {} threads, with {} bytes of dynamic shared memory",
                               ptxgen::describe(block_), dynamic_shared_bytes)});
  constexpr std::size_t kWidth = 90;
  if (!inputs_.empty()) lines.push_back({"Parameters:"});
  for (const Input& input : inputs_) {
    if (lines.back().text.size() > kWidth) lines.push_back({" "});
    lines.back().text += fmt::format(" {}{} {}{}", name_of(input.type), input.is_buffer ? "*" : "",
                                     input.name, &input == &inputs_.back() ? "" : ",");
  }
  return lines;
}

Emitter::Finished Emitter::finish(Site site) {
  if (current_block_ != 0) fail(site, "a kernel cannot finish inside a block");
  emit(site, Op::Ret, {});
  is_finished_ = true;
  unnamed_registers_ = {};

  ir::Module module{.version = version_, .target = target_};
  const std::size_t dynamic_shared_bytes = shared_memory_.declare(module, function_);
  module.header = header(dynamic_shared_bytes);
  fuse_assignments(function_);
  drop_unused_labels(function_);
  for (ir::Registers& registers : function_.registers) {
    if (registers.count == 1) registers.count.reset();
  }
  std::string name = function_.name;
  module.items.emplace_back(std::exchange(function_, {}));
  std::string text = text::print_and_locate(module);
  return {Module(std::move(module), std::move(text), std::move(name)), std::move(inputs_),
          dynamic_shared_bytes};
}

}  // namespace ptxgen::detail
