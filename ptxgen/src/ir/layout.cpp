#include "ir/layout.hpp"

namespace ptxgen::ir {

void Layout::place(const Variable& variable) {
  const u64 offset = round_up(bytes, variable.alignment());
  if (offsets.emplace(&variable, offset).second) bytes = offset + variable.bytes();
}

Layout parameter_layout(const Function& entry) {
  Layout layout;
  for (const Atom& formal : entry.parameters) layout.place(entry.variables[formal.index]);
  return layout;
}

Layout local_layout(const Module& module, const Function& function) {
  Layout layout;
  const auto consider = [&](const Variable* variable) {
    if (variable != nullptr && variable->space == Space::Local) layout.place(*variable);
  };
  for (const Variable& variable : function.variables) consider(&variable);
  for (const Instruction& instruction : function.instructions()) {
    Instruction::for_each_atom(instruction, [&](const Atom& atom) {
      if (atom.kind == Atom::Kind::ModuleSymbol) consider(module.variable(function, atom));
    });
  }
  return layout;
}

}  // namespace ptxgen::ir
