#pragma once

#include <span>

#include "flow/control_flow.hpp"

namespace ptxgen::validator {

/// Where each operand's value comes from: the program in SSA form, as a graph.
///
/// The nodes are the steps, each standing for all its results; then what each register holds at
/// the start, which for a variable is nothing; then merges, of paths or of a guarded write.
class ValueGraph {
 public:
  /// Thrown where merges, which may be as many as registers times blocks, far outnumber the steps.
  struct TooLarge : std::exception {};

  /// Sets the `node` of every operand. The program must outlive the graph.
  ValueGraph(Program& program, const ControlFlow& flow);

  u32 size() const { return static_cast<u32>(inputs_.size()); }
  /// What a node stands for, or null if it is of another kind.
  const Step* step(u32 node) const {
    return node < program_->steps.size() ? &program_->steps[node] : nullptr;
  }
  const Register* initial(u32 node) const {
    const std::size_t reg = node - program_->steps.size();
    return reg < program_->registers.size() ? &program_->registers[reg] : nullptr;
  }
  bool is_merge(u32 node) const {
    return node >= program_->steps.size() + program_->registers.size();
  }
  std::span<const u32> inputs(u32 node) const { return inputs_[node]; }

  /// The node that a value came from before any moves and conversions of it.
  u32 source_of(u32 node) const;

  /// Recomputes facts about the nodes until none changes. `transfer(node, facts)` gives one
  /// node's, and must only ever let it grow.
  template <class Fact, class Transfer>
  std::vector<Fact> solve(Transfer transfer) const {
    std::vector<Fact> facts(size());
    std::vector<bool> is_stale(size(), true);
    std::vector<u32> stale(size());
    for (u32 node = 0; node < size(); ++node) stale[node] = node;
    for (std::size_t i = 0; i < stale.size(); ++i) {
      const u32 node = stale[i];
      is_stale[node] = false;
      const Fact fresh = transfer(node, facts);
      if (fresh == facts[node]) continue;
      facts[node] = fresh;
      for (const u32 user : users_[node]) {
        if (!is_stale[user]) stale.push_back(user);
        is_stale[user] = true;
      }
    }
    return facts;
  }

 private:
  class Builder;

  const Program* program_;
  std::vector<std::vector<u32>> inputs_;
  std::vector<std::vector<u32>> users_;
};

}  // namespace ptxgen::validator
