#include "testing/samples.hpp"

#include <fmt/format.h>

namespace ptxgen::test {
namespace {

using isa::Op;
using isa::OperandRule;
using Role = OperandRule::Role;

std::string operand_text(const isa::Form& form, const isa::Modifiers& modifiers,
                         std::size_t index) {
  const OperandRule& rule = form.operands[index];
  if (rule.role == Role::Label) return "end";
  if (rule.role == Role::Literal) return form.op == Op::Lop3 ? "0xd8" : "16";
  if (rule.role == Role::Address) return fmt::format("[{}]", register_name(Type::B64, index));
  Type type = rule.type.resolve(modifiers);
  int count = rule.count == OperandRule::kPerModifier ? modifiers.width() : rule.count;
  if (rule.count == OperandRule::kParts) {
    type = isa::untyped_of_size(size_of(type) / 2);
    count = 2;
  }
  if (count == 0) return register_name(type, index);
  std::string text = "{";
  for (int i = 0; i < count; ++i)
    text.append(i == 0 ? "" : ", ").append(register_name(type, index, static_cast<std::size_t>(i)));
  return text + "}";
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

std::string register_name(Type type, std::size_t operand, std::size_t element) {
  const Type stored = type == Type::Pred ? type : isa::untyped_of_size(size_of(type));
  return fmt::format("%{}_{}", name_of(stored), 8 * operand + element);
}

std::optional<Sample> sample_of(const isa::Form& form, const isa::Modifiers& modifiers) {
  if (isa::find_modifier_fault(form.op, modifiers)) return std::nullopt;
  Sample sample;
  isa::append_mnemonic(sample.text, form.op, modifiers);
  for (std::size_t i = 0; i < form.operands.size(); ++i) {
    sample.text.append(i == 0 ? " " : ", ").append(operand_text(form, modifiers, i));
    sample.operand_types.push_back(form.operands[i].type.resolve(modifiers));
  }
  sample.text += ";\n";
  sample.needs = isa::needs_of(ir::Instruction{&form, modifiers});
  return sample;
}

std::string module_around(const std::string& body, Version version, int sm) {
  return fmt::format(R"(.version {}
.target sm_{}
.address_size 64
.visible .entry sample(.param .u64 data) {{
.reg .pred %pred_<64>;
.reg .b8 %b8_<64>;
.reg .b16 %b16_<64>;
.reg .b32 %b32_<64>;
.reg .b64 %b64_<64>;
{}end:
ret;
}}
)",
                     version.text(), sm, body);
}

}  // namespace ptxgen::test
