#include "flow/value_graph.hpp"

#include <algorithm>
#include <unordered_map>

namespace ptxgen::validator {

/// Looks each use's value up on demand. A merge is made for the top of every block through which
/// a register with several writes is live, and is filled in later, so nothing recurses.
class ValueGraph::Builder {
 public:
  Builder(Program& program, const ControlFlow& flow, std::vector<std::vector<u32>>& inputs)
      : program_(program), flow_(flow), inputs_(inputs), writes_(program.registers.size()) {}

  void build() {
    const auto steps = static_cast<u32>(program_.steps.size());
    inputs_.resize(steps + program_.registers.size());
    for (u32 i = 0; i < steps; ++i) {
      for (const u32 reg : program_.steps[i].out) writes_[reg].push_back({i});
      last_of_block_.resize(flow_.block_of(i) + 1);
      last_of_block_.back() = i;
    }
    for (u32 i = 0; i < steps; ++i) {
      Step::for_each_source(program_.steps[i], [&](Operand& operand) {
        operand.node = value_before(i, flow_.block_of(i), operand.reg);
        inputs_[i].push_back(operand.node);
      });
    }
    const std::size_t most_edges = kSpareEdges + kEdgesPerStep * steps;
    for (std::size_t edges = 0; !open_.empty();) {
      const Open merge = open_.back();
      open_.pop_back();
      fill(merge);
      if ((edges += inputs_[merge.node].size()) > most_edges) throw TooLarge();
    }
  }

 private:
  static constexpr std::size_t kSpareEdges = 2'000'000;
  static constexpr std::size_t kEdgesPerStep = 2;

  struct Write {
    u32 step;
    u32 merge = kNone;  ///< of a guarded write with what was there
  };
  struct Open {
    u32 node;
    u32 reg;
    u32 block;
    u32 guarded_step;  ///< or kNone, for the top of the block
  };

  u32 initial(u32 reg) const { return static_cast<u32>(program_.steps.size()) + reg; }

  u32 open(u32 reg, u32 block, u32 guarded_step) {
    const auto node = static_cast<u32>(inputs_.size());
    inputs_.emplace_back();
    open_.push_back({node, reg, block, guarded_step});
    return node;
  }

  /// The value of a register in a block, once the steps before `step` have run.
  u32 value_before(u32 step, u32 block, u32 reg) {
    std::vector<Write>& writes = writes_[reg];
    if (writes.empty()) return initial(reg);
    if (writes.size() == 1)
      return flow_.reaches(writes[0].step, step) ? writes[0].step : initial(reg);
    const auto after = std::partition_point(
        writes.begin(), writes.end(), [step](const Write& write) { return write.step < step; });
    if (after != writes.begin() && flow_.block_of(after[-1].step) == block) {
      Write& write = after[-1];
      if (!program_.steps[write.step].guard) return write.step;
      if (write.merge == kNone) write.merge = open(reg, block, write.step);
      return write.merge;
    }
    const auto [place, is_new] = tops_.try_emplace(u64{block} << 32 | reg);
    if (is_new) place->second = open(reg, block, kNone);
    return place->second;
  }

  void fill(const Open& merge) {
    std::vector<u32> values;
    if (merge.guarded_step != kNone) {
      values = {merge.guarded_step, value_before(merge.guarded_step, merge.block, merge.reg)};
    } else {
      if (merge.block == 0) values.push_back(initial(merge.reg));
      for (const u32 before : flow_.predecessors(merge.block))
        values.push_back(value_before(last_of_block_[before] + 1, before, merge.reg));
    }
    inputs_[merge.node] = std::move(values);
  }

  Program& program_;
  const ControlFlow& flow_;
  std::vector<std::vector<u32>>& inputs_;
  std::vector<std::vector<Write>> writes_;
  std::vector<u32> last_of_block_;
  std::unordered_map<u64, u32> tops_;
  std::vector<Open> open_;
};

ValueGraph::ValueGraph(Program& program, const ControlFlow& flow) : program_(&program) {
  Builder(program, flow, inputs_).build();
  users_.resize(size());
  for (u32 node = 0; node < size(); ++node) {
    for (const u32 input : inputs_[node]) users_[input].push_back(node);
  }
}

u32 ValueGraph::source_of(u32 node) const {
  // Moves can go round in a circle, in code that no write reaches.
  constexpr int kLongestChain = 64;
  for (int i = 0; i < kLongestChain; ++i) {
    const Step* copy = step(node);
    const bool is_copy =
        copy != nullptr && copy->in.size() == 1 &&
        (copy->is_move() || copy->op() == isa::Op::Cvt || copy->op() == isa::Op::Cvta);
    if (!is_copy && (!is_merge(node) || inputs_[node].size() != 1)) break;
    node = is_copy ? copy->in[0].node : inputs_[node][0];
  }
  return node;
}

}  // namespace ptxgen::validator
