#include "testing/samples.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <random>
#include <set>

namespace ptxgen::test {
namespace {

using isa::Op;
using isa::OperandRule;
using Role = OperandRule::Role;

std::string list_of(Type type, std::size_t operand, int count) {
  std::string text = "{";
  for (int i = 0; i < count; ++i)
    text.append(i == 0 ? "" : ", ")
        .append(register_name(type, operand, static_cast<std::size_t>(i)));
  return text + "}";
}

std::string literal_text(Op op, const isa::Bounds& bounds) {
  if (op == Op::Lop3) return "0xd8";
  if (op == Op::CpAsync || bounds.step == 0) return "16";
  return fmt::to_string(std::min(bounds.low + bounds.step, bounds.high));
}

std::string operand_text(const isa::Form& form, const isa::Modifiers& modifiers,
                         std::size_t index) {
  const OperandRule& rule = form.operands[index];
  const int count = isa::element_count(form, modifiers, index);
  if (rule.role == Role::Label) return "end";
  if (rule.role == Role::Targets) return "ends";
  if (rule.role == Role::Literal) return literal_text(form.op, rule.bounds);
  if (rule.role == Role::TensorAddress) return fmt::format("[{}]", register_name(Type::B32, index));
  if (rule.role == Role::Address) {
    return fmt::format("[{}{}{}]", register_name(Type::B64, index), count == 0 ? "" : ", ",
                       count == 0 ? "" : list_of(Type::S32, index, count));
  }
  // Another block's mbarrier gives no state back.
  if (rule.may_be_sink && modifiers.has(isa::Mod::SharedCluster) && form.op != Op::Atom) return "_";
  // Before PTX 9.0 its size must have 64 bits.
  const Type type = form.op == Op::StBulk ? Type::B64 : isa::operand_type(form, modifiers, index);
  if (count == OperandRule::kParts)
    return list_of(isa::untyped_of_size(size_of(type) / 2), index, 2);
  const bool is_scalar = count == 0 || (count == 1 && rule.count == OperandRule::kPerModifier &&
                                        modifiers.shape().m == 0);
  if (!is_scalar) return list_of(type, index, count);
  if (!rule.needs_predicate) return register_name(type, index);
  return fmt::format("{}|{}", register_name(type, index), register_name(Type::Pred, index, 1));
}

}  // namespace

std::vector<isa::Modifiers> all_modifiers(const isa::Form& form) {
  std::vector<isa::Modifiers> all(1);
  for (const isa::Slot& slot : isa::slots_of(form)) {
    const std::vector<isa::Modifiers> shorter =
        std::exchange(all, slot.optional ? all : std::vector<isa::Modifiers>());
    for (std::size_t choice = 0; choice < slot.choices.size(); ++choice) {
      if (!slot.choices[choice]) continue;
      for (const isa::Modifiers& start : shorter)
        all.emplace_back(start).add(static_cast<isa::Mod>(choice));
    }
  }
  return all;
}

std::vector<isa::Modifiers> some_modifiers(const isa::Form& form, std::size_t limit) {
  std::vector<isa::Modifiers> all = all_modifiers(form);
  std::shuffle(all.begin(), all.end(), std::mt19937(all.size()));
  std::vector<isa::Modifiers> some;
  std::set<isa::Mod> seen;
  for (const isa::Modifiers& modifiers : all) {
    if (isa::find_modifier_fault(form.op, modifiers)) continue;
    const std::size_t before = seen.size();
    seen.insert(modifiers.all().begin(), modifiers.all().end());
    if (some.size() < limit || seen.size() > before) some.push_back(modifiers);
  }
  return some;
}

std::string register_name(Type type, std::size_t operand, std::size_t element) {
  const Type stored =
      type == Type::Pred || type == Type::B128 ? type : isa::untyped_of_size(size_of(type));
  return fmt::format("%{}_{}", name_of(stored), 8 * operand + element);
}

std::optional<Sample> sample_of(const isa::Form& form, const isa::Modifiers& modifiers) {
  if (form.op == Op::Call || isa::find_modifier_fault(form.op, modifiers)) return std::nullopt;
  Sample sample;
  isa::append_mnemonic(sample.text, form.op, modifiers);
  for (std::size_t i = 0; i < form.operands.size(); ++i) {
    sample.text.append(i == 0 ? " " : ", ").append(operand_text(form, modifiers, i));
    sample.operand_types.push_back(isa::operand_type(form, modifiers, i));
  }
  sample.text += ";\n";
  sample.needs = isa::needs_of(ir::Instruction{&form, modifiers});
  return sample;
}

std::string module_around(const std::string& body, Version version, int sm) {
  return module_around(body, version, Target{sm});
}

std::string module_around(const std::string& body, Version version, Target target) {
  return fmt::format(
      R"(.version {}
.target {}
.address_size 64
.visible .entry sample(.param .u64 data) {{
.reg .pred %pred_<64>;
.reg .b8 %b8_<64>;
.reg .b16 %b16_<80>;
.reg .b32 %b32_<160>;
.reg .b64 %b64_<64>;
{}{}{}end:
ret;
}}
)",
      version.text(), target.name(),
      version >= Version{8, 3} && target.sm >= 70 ? ".reg .b128 %b128_<64>;\n" : "",
      body.find("ends;") != std::string::npos ? "ends: .branchtargets end;\n" : "", body);
}

}  // namespace ptxgen::test
