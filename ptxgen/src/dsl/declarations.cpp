// The emitter's frame around the statements: the entry, its parameters and arrays, and the module.
#include <algorithm>

#include "dsl/emitter.hpp"
#include "dsl/names.hpp"
#include "dsl/tidy.hpp"
#include "launch/describe.hpp"
#include "launch/limits.hpp"
#include "text/printer.hpp"

namespace ptxgen::detail {

using ir::Atom;
using isa::Mod;
using isa::Op;

Emitter::Emitter(std::string_view name, Target target, Dim3 block, Site site)
    : target_(target), block_(block), version_(target.first_version()) {
  function_.name = unique_symbol(name, site);
  if (function_.name != name)
    fail(site, "'{}' is the assembler's own word, and cannot name a kernel", name);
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
  known_values_.reserve(512);
  tune(".reqntid", {block.x, block.y, block.z});
}

std::string Emitter::unique_symbol(std::string_view name, Site site) {
  if (!is_identifier(name))
    fail(site, "'{}' is not a name: use letters, digits and '_', and no digit first",
         quotable(name));
  std::string symbol(name);
  for (int n = 2; is_reserved(symbol) || !symbols_.insert(symbol).second; ++n)
    symbol = fmt::format("{}_{}", name, n);
  return symbol;
}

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
  input_registers_.push_back(atom({value, site}));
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

Atom Emitter::string(std::string_view text) {
  std::vector<Atom> bytes;
  for (const char letter : text) bytes.push_back(Atom::integer(static_cast<u8>(letter)));
  bytes.push_back(Atom::integer(0));
  const auto found = std::find_if(items_.begin(), items_.end(), [&](const ir::Item& item) {
    return std::holds_alternative<ir::Variable>(item) &&
           std::get<ir::Variable>(item).initializer == bytes;
  });
  const auto index = static_cast<u32>(found - items_.begin());
  if (found == items_.end()) {
    items_.emplace_back(ir::Variable{.name = fmt::format("{}$text{}", function_.name, index),
                                     .count = bytes.size(),
                                     .initializer = bytes});
  }
  return {Atom::Kind::ModuleSymbol, false, index};
}

Atom Emitter::external(ir::Function prototype) {
  const ir::Item item(std::move(prototype));
  const auto found = std::find(items_.begin(), items_.end(), item);
  const auto index = static_cast<u32>(found - items_.begin());
  if (found == items_.end()) items_.push_back(item);
  return {Atom::Kind::ModuleSymbol, false, index};
}

Atom Emitter::local(std::string_view name, u64 bytes) {
  function_.variables.push_back(
      {.name = unique_symbol(name, {}), .space = Space::Local, .align = 8, .count = bytes});
  return {Atom::Kind::LocalSymbol, false, static_cast<u32>(function_.variables.size() - 1)};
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
  last_named_ = {};

  ir::Module module{.version = version_, .target = target_, .items = std::move(items_)};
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
          std::move(views_), dynamic_shared_bytes};
}

}  // namespace ptxgen::detail
