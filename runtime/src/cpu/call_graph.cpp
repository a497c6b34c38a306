#include "cpu/call_graph.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "isa/table.hpp"

namespace ptxgen::cpu {
namespace {

using Functions = std::vector<const ir::Function*>;

bool is_call(const ir::Instruction& instruction) { return instruction.op() == isa::Op::Call; }

Functions functions_with_taken_addresses(const ir::Module& module) {
  Functions taken;
  const auto consider = [&](const ir::Atom& atom) {
    const ir::Function* function = module.function(atom);
    if (function != nullptr && !function->is_entry && function->has_body) taken.push_back(function);
  };
  const auto search = [&](const ir::Variable& variable) {
    std::for_each(variable.initializer.begin(), variable.initializer.end(), consider);
  };
  for (const ir::Item& item : module.items) {
    if (const auto* variable = std::get_if<ir::Variable>(&item)) search(*variable);
    const auto* function = std::get_if<ir::Function>(&item);
    if (function == nullptr) continue;
    std::for_each(function->variables.begin(), function->variables.end(), search);
    for (const ir::Instruction& instruction : function->instructions()) {
      if (!is_call(instruction)) ir::Instruction::for_each_atom(instruction, consider);
    }
  }
  return taken;
}

class CallGraph {
 public:
  explicit CallGraph(const ir::Module& module) : module_(module) {}

  /// All that `root` leads to, each after its own callees.
  Functions reached_from(const ir::Function& root) {
    Functions order;
    std::set<const ir::Function*> seen;
    std::vector<std::pair<const ir::Function*, std::size_t>> path{{&root, 0}};
    while (!path.empty()) {
      auto& [function, next] = path.back();
      if (const Functions& callees = called_by(*function); next < callees.size()) {
        const ir::Function* callee = callees[next++];
        if (seen.insert(callee).second) path.emplace_back(callee, 0);
      } else {
        if (path.size() > 1) order.push_back(function);
        path.pop_back();
      }
    }
    return order;
  }

 private:
  const Functions& called_by(const ir::Function& caller) {
    const auto [found, is_new] = edges_.try_emplace(&caller);
    Functions& callees = found->second;
    if (!is_new) return callees;
    bool calls_indirectly = false;
    for (const ir::Instruction& instruction : caller.instructions()) {
      if (!is_call(instruction)) continue;
      const ir::Function* callee = module_.function(isa::parts_of_call(instruction).callee);
      calls_indirectly |= callee == nullptr;
      if (callee != nullptr && !callee->is_entry) callees.push_back(callee);
    }
    if (calls_indirectly) {
      if (!taken_) taken_ = functions_with_taken_addresses(module_);
      callees.insert(callees.end(), taken_->begin(), taken_->end());
    }
    return callees;
  }

  const ir::Module& module_;
  std::map<const ir::Function*, Functions> edges_;
  std::optional<Functions> taken_;
};

}  // namespace

std::vector<Callee> callees_of(const ir::Module& module, const ir::Function& entry) {
  CallGraph graph(module);
  std::vector<Callee> callees;
  for (const ir::Function* function : graph.reached_from(entry)) {
    const Functions reached = graph.reached_from(*function);
    callees.push_back({function, std::count(reached.begin(), reached.end(), function) != 0});
  }
  return callees;
}

}  // namespace ptxgen::cpu
