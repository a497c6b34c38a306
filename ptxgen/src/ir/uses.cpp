#include "ir/uses.hpp"

#include <algorithm>
#include <unordered_set>

namespace ptxgen::ir {
namespace {

template <class Visit>
void for_each_mention(const Function& function, Visit visit) {
  for (const Statement& statement : function.body) {
    if (const auto* instruction = std::get_if<Instruction>(&statement))
      Instruction::for_each_atom(*instruction, visit);
  }
  for (const Variable& variable : function.variables)
    std::for_each(variable.initializer.begin(), variable.initializer.end(), visit);
  for (const TargetList& list : function.target_lists)
    std::for_each(list.targets.begin(), list.targets.end(), visit);
  if (function.definition) visit(Atom{Atom::Kind::ModuleSymbol, false, *function.definition});
}

bool is_static_shared(const Variable* variable) {
  return variable != nullptr && variable->space == Space::Shared && !variable->is_dynamic_shared();
}

}  // namespace

u32 index_of(const Module& module, const Function& function) {
  const auto begins_by = [&](const Item& item) {
    return !std::less<const void*>()(&function, &item);
  };
  const auto next = std::partition_point(module.items.begin(), module.items.end(), begins_by);
  return static_cast<u32>(next - module.items.begin() - 1);
}

Uses::Uses(const Module& module) : module_(module), uses_(module.items.size()) {
  std::vector<const OfItem*> last_user(module.items.size());
  for (std::size_t i = 0; i < uses_.size(); ++i) {
    OfItem& uses = uses_[i];
    const auto meet = [&](const Atom& atom) {
      if (atom.kind != Atom::Kind::ModuleSymbol && atom.kind != Atom::Kind::GenericAddress) return;
      if (std::exchange(last_user[atom.index], &uses) == &uses) return;
      const Item& item = module.items[atom.index];
      const auto* function = std::get_if<Function>(&item);
      if (const auto* variable = std::get_if<Variable>(&item); is_static_shared(variable)) {
        uses.shared.push_back(variable);
      } else if (function == nullptr || !function->is_entry) {
        uses.items.push_back(atom.index);
      }
    };
    if (const auto* table = std::get_if<Variable>(&module.items[i])) {
      std::for_each(table->initializer.begin(), table->initializer.end(), meet);
    } else if (const auto* function = std::get_if<Function>(&module.items[i])) {
      for (const Variable& variable : function->variables) {
        if (is_static_shared(&variable)) uses.shared.push_back(&variable);
      }
      for_each_mention(*function, meet);
    }
  }
}

std::vector<u32> Uses::reached_from(const Function& entry) const {
  std::vector<u32> reached{index_of(module_, entry)};
  std::unordered_set<u32> seen;
  for (std::size_t next = 0; next < reached.size(); ++next) {
    for (const u32 item : uses_[reached[next]].items) {
      if (seen.insert(item).second) reached.push_back(item);
    }
  }
  return reached;
}

Layout Uses::shared_layout(const Function& entry) const {
  Layout layout;
  for (const u32 item : reached_from(entry)) {
    for (const Variable* variable : uses_[item].shared) layout.place(*variable);
  }
  return layout;
}

u64 Uses::count_from(const Function& entry) const {
  u64 count = 0;
  for (const u32 item : reached_from(entry))
    count += uses_[item].items.size() + uses_[item].shared.size();
  return count;
}

}  // namespace ptxgen::ir
