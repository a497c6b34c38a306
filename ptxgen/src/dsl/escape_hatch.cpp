#include <ptxgen/dsl/builder.hpp>

#include "dsl/emitter.hpp"
#include "dsl/names.hpp"
#include "isa/table.hpp"

namespace ptxgen {
namespace {

using detail::AnyOperand;
using detail::Emitter;
using Role = isa::OperandRule::Role;

/// Holds the operands' C++ types against the instruction. The emitter sees only registers, and
/// those of integers are untyped.
void check_types(const Emitter& emitter, const ir::Instruction& instruction,
                 const std::vector<AnyOperand>& operands, Site site) {
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const AnyOperand& operand = operands[i];
    if (operand.address) {
      const Space wanted = isa::operand_space(instruction, i);
      // A global address is also a generic one.
      if (operand.address->space != (wanted == Space::Generic ? Space::Global : wanted)) {
        emitter.fail(site, "{}: operand {} must be a {} address, not a {} one",
                     instruction.mnemonic(), i + 1, isa::name_of(wanted),
                     isa::name_of(operand.address->space));
      }
      continue;
    }
    const Type want = isa::operand_type(instruction, i);
    const Type have = operand.values.front().type;
    const bool is_packed = want == Type::F16x2 || want == Type::BF16x2 || want == Type::TF32;
    if (have != want && !is_untyped(want) && (is_float(have) || (is_float(want) && !is_packed))) {
      emitter.fail(site, "{}: operand {} must be .{}, not .{}", instruction.mnemonic(), i + 1,
                   name_of(want), name_of(have));
    }
  }
}

}  // namespace

std::vector<detail::Value> detail::instruction(Emitter& emitter, Text mnemonic, Type result,
                                               int results,
                                               const std::vector<AnyOperand>& sources) {
  const Site site = mnemonic.site;
  const std::optional<isa::Mnemonic> words = isa::read_mnemonic(mnemonic.text);
  if (!words) emitter.fail(site, "there is no instruction {}", detail::quotable(mnemonic.text));
  if (const isa::Form* form = isa::find_form(words->op, words->modifiers)) {
    const bool has_result = !form->operands.empty() && form->operands[0].role == Role::Out;
    if (has_result != (results > 0))
      emitter.fail(site, "{} has {} result", mnemonic.text, has_result ? "a" : "no");
  }

  AnyOperand destination;
  for (int i = 0; i < results; ++i) destination.values.push_back(emitter.temporary(result));
  destination.is_vector = results > 1;
  std::vector<AnyOperand> all = sources;
  if (results > 0) all.insert(all.begin(), destination);

  std::vector<ir::Operand> operands;
  operands.reserve(all.size());
  for (const AnyOperand& operand : all) {
    operands.push_back(operand.address     ? emitter.address(*operand.address, site)
                       : operand.is_vector ? emitter.vector(operand.values, site)
                                           : emitter.atom({operand.values.front(), site}));
  }
  emitter.emit(site, words->op, words->modifiers, std::move(operands));
  check_types(emitter, *emitter.last_instruction(), all, site);
  return destination.values;
}

}  // namespace ptxgen
