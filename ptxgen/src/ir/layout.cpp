#include "ir/layout.hpp"

#include <algorithm>
#include <unordered_set>

namespace ptxgen::ir {
namespace {

template <class Visit>
void for_each_mention(const Function& function, Visit visit) {
  for (const Instruction& instruction : function.instructions())
    Instruction::for_each_atom(instruction, visit);
}

}  // namespace

void Layout::place(const Variable& variable) {
  const u64 offset = round_up(bytes, variable.alignment());
  if (offsets.emplace(&variable, offset).second) bytes = offset + variable.bytes();
}

Layout parameter_layout(const Function& entry) {
  Layout layout;
  for (const Atom& formal : entry.parameters) layout.place(entry.variables[formal.index]);
  return layout;
}

std::vector<const Function*> reachable_functions(const Module& module, const Function& root) {
  std::vector<const Function*> functions = {&root};
  std::vector<u32> pending;
  std::unordered_set<u32> seen;
  const auto meet = [&](const Atom& atom) {
    const bool is_item =
        atom.kind == Atom::Kind::ModuleSymbol || atom.kind == Atom::Kind::GenericAddress;
    if (is_item && seen.insert(atom.index).second) pending.push_back(atom.index);
  };
  const auto search = [&](const Function& function) {
    for_each_mention(function, meet);
    for (const Variable& variable : function.variables)
      std::for_each(variable.initializer.begin(), variable.initializer.end(), meet);
    for (const TargetList& list : function.target_lists)
      std::for_each(list.targets.begin(), list.targets.end(), meet);
  };
  search(root);
  for (std::size_t next = 0; next < pending.size(); ++next) {
    const Item& item = module.items[pending[next]];
    if (const auto* table = std::get_if<Variable>(&item)) {
      std::for_each(table->initializer.begin(), table->initializer.end(), meet);
    } else if (const auto& function = std::get<Function>(item); function.definition) {
      meet({Atom::Kind::ModuleSymbol, false, *function.definition});
    } else if (function.has_body && !function.is_entry && &function != &root) {
      functions.push_back(&function);
      search(function);
    }
  }
  return functions;
}

Layout frame_layout(const Module& module, const Function& function, Space space) {
  Layout layout;
  const auto consider = [&](const Variable* variable) {
    if (variable != nullptr && variable->space == space && !variable->is_dynamic_shared()) {
      layout.place(*variable);
    }
  };
  const auto is_callable = [&](const Item& item) {
    const auto* other = std::get_if<Function>(&item);
    return other != nullptr && !other->is_entry;
  };
  const bool has_callees =
      space == Space::Shared && std::any_of(module.items.begin(), module.items.end(), is_callable);
  for (const Function* user :
       has_callees ? reachable_functions(module, function) : std::vector{&function}) {
    for (const Variable& variable : user->variables) consider(&variable);
    for_each_mention(*user, [&](const Atom& atom) {
      if (atom.kind == Atom::Kind::ModuleSymbol) consider(module.variable(*user, atom));
    });
  }
  return layout;
}

}  // namespace ptxgen::ir
