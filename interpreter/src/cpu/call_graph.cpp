#include "cpu/call_graph.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ptxgen/runtime/errors.hpp>
#include <unordered_map>
#include <unordered_set>

#include "isa/table.hpp"

namespace ptxgen::cpu {
namespace {

using Functions = std::vector<const ir::Function*>;

bool is_call(const ir::Instruction& instruction) { return instruction.op() == isa::Op::Call; }

Functions functions_with_taken_addresses(const ir::Module& module) {
  Functions taken;
  std::unordered_set<const ir::Function*> seen;
  const auto consider = [&](const ir::Atom& atom) {
    const ir::Function* function = module.function(atom);
    if (function != nullptr && !function->is_entry && function->has_body &&
        seen.insert(function).second)
      taken.push_back(function);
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

/// Finds the groups of functions that call one another, by Tarjan's algorithm. The null function
/// stands between each indirect call and all that it may reach.
class CallGraph {
 public:
  CallGraph(const ir::Module& module, const Functions& taken) : module_(module), taken_(taken) {}

  std::vector<Callee> callees_of(const ir::Function& entry) && {
    enter(&entry);
    while (true) {
      Node& node = *path_.back();
      if (node.next < node.callees.size()) {
        const ir::Function* callee = node.callees[node.next++];
        const auto known = nodes_.find(callee);
        if (known == nodes_.end()) {
          enter(callee);
        } else if (known->second.is_open) {
          node.leads_back(known->second.number);
        }
        continue;
      }
      path_.pop_back();
      if (path_.empty()) return std::move(order_);
      node.lowest == node.number ? close_group(node) : path_.back()->leads_back(node.lowest);
    }
  }

 private:
  struct Node {
    const ir::Function* function;
    Functions callees;
    std::size_t number;
    std::size_t lowest = number;  ///< the earliest open node that it leads to
    std::size_t next = 0;         ///< among the callees
    bool is_open = true;
    bool is_recursive = false;

    void leads_back(std::size_t to) {
      lowest = std::min(lowest, to);
      is_recursive = true;
    }
  };

  Functions called_by(const ir::Function* caller) const {
    if (caller == nullptr) return taken_;
    Functions callees;
    for (const ir::Instruction& instruction : caller->instructions()) {
      if (!is_call(instruction)) continue;
      const ir::Function* callee = module_.function(isa::parts_of_call(instruction).callee);
      if (callee == nullptr || !callee->is_entry) callees.push_back(callee);
    }
    return callees;
  }

  void enter(const ir::Function* function) {
    Node& node =
        nodes_.emplace(function, Node{function, called_by(function), nodes_.size()}).first->second;
    path_.push_back(&node);
    open_.push_back(&node);
  }

  void close_group(const Node& first) {
    while (first.is_open) {
      Node& member = *open_.back();
      open_.pop_back();
      member.is_open = false;
      if (member.function != nullptr) order_.push_back({member.function, member.is_recursive});
    }
  }

  const ir::Module& module_;
  const Functions& taken_;
  std::unordered_map<const ir::Function*, Node> nodes_;
  std::vector<Node*> path_;
  std::vector<Node*> open_;
  std::vector<Callee> order_;
};

}  // namespace

std::vector<Reach> reach_of_entries(const Module& module) {
  constexpr u64 kMaxStatements = 4'000'000;
  const Functions taken = functions_with_taken_addresses(module.ir());
  std::vector<Reach> all;
  u64 statements = 0;
  for (const ir::Item& item : module.ir().items) {
    const auto* entry = std::get_if<ir::Function>(&item);
    if (entry == nullptr || !entry->is_entry || !entry->has_body) continue;
    all.push_back({entry, CallGraph(module.ir(), taken).callees_of(*entry)});
    statements += entry->body.size();
    for (const Callee& callee : all.back().callees)
      statements += 1 + callee.function->body.size() + callee.function->variables.size();
    if (statements <= kMaxStatements) continue;
    throw Unsupported(fmt::format(
        "{}:{}: this is over the interpreter's limit of {} statements, in which a function counts "
        "for each entry that may call it",
        module.name(), entry->origin.line, kMaxStatements));
  }
  return all;
}

}  // namespace ptxgen::cpu
