#include "simulation/slice.hpp"

#include <algorithm>

#include "flow/forks.hpp"
#include "ordering/mma_operands.hpp"
#include "ordering/split_updates.hpp"
#include "simulation/address_map.hpp"

namespace ptxgen::validator {
namespace {

using isa::Effect;
using isa::Op;
using isa::Purpose;
using Need = Slice::Need;

bool loads(const Step& step) {
  return step.op() == Op::Ld || step.op() == Op::Ldmatrix || step.op() == Op::Atom;
}

bool stores(const Step& step) {
  constexpr Op kStores[] = {Op::St, Op::Stmatrix, Op::Atom, Op::Red, Op::CpAsync};
  return std::find(std::begin(kStores), std::end(kStores), step.op()) != std::end(kStores);
}

/// Whether a step is visited even if nothing needs its results.
bool acts(const Step& step) {
  const Effect deeds = Effect::ReadsMemory | Effect::WritesMemory | Effect::OrdersMemory |
                       Effect::Asynchronous | Effect::ControlFlow;
  const bool reads_parameter = step.op() == Op::Ld && step.addresses[0].space == Space::Param;
  const bool moves_stack =
      step.op() == Op::Alloca || step.op() == Op::Stacksave || step.op() == Op::Stackrestore;
  return (includes(step.effects, deeds) && !reads_parameter) || step.op() == Op::Setmaxnreg ||
         moves_stack || step.is_foreign();
}

/// Whether a source of a step that acts only decides what is stored or computed, not where or when.
bool is_payload(const Step& step, const Operand& operand) {
  if (operand.purpose == Purpose::TensorMap || operand.purpose == Purpose::CachePolicy) return true;
  if (step.op() == Op::Wgmma) return true;
  const bool has_data = includes(step.effects, Effect::WritesMemory) || step.is_barrier();
  return has_data && operand.purpose == Purpose::Other;
}

class Slicer {
 public:
  Slicer(const Facts& facts, Slice& slice)
      : facts_(facts), steps_(facts.program.steps), slice_(slice), needs_(facts.graph.size()) {}

  void cut() {
    for (u32 i = 0; i < steps_.size(); ++i) {
      if (acts(steps_[i])) need_controls(i);
    }
    watch_mma_registers();
    propagate();
    slice_.needs.assign(needs_.begin(), needs_.begin() + std::ssize(steps_));
    lay_out();
    find_pointers();
    find_loop_bounds();
    find_first_guesses();
    slice_.split_updates = find_split_updates(*facts_.program.function);
    for (const ir::Function* callee :
         FunctionSet(facts_.program.inlined.begin(), facts_.program.inlined.end()))
      slice_.split_updates.merge(find_split_updates(*callee));
    find_needles();
  }

 private:
  void need(u32 node, Need level) {
    if (needs_[node] >= level) return;
    needs_[node] = level;
    stale_.push_back(node);
  }

  void need_controls(u32 index) {
    const Step& step = steps_[index];
    if (step.guard) need(step.guard.node, Need::Integer);
    for (const Address& address : step.addresses) need(address.base.node, Need::Integer);
    for (const Operand& operand : step.in) {
      const bool is_descriptor =
          step.op() == Op::Wgmma && size_of(facts_.program.registers[operand.reg].type) == 8;
      if (is_descriptor || !is_payload(step, operand)) need(operand.node, Need::Integer);
    }
    if (!stores(step)) return;
    stores_.push_back(index);
    if (slice_.has_stored_values && facts_.may_be_in(step.addresses[0], Space::Shared))
      need(index, Need::Float);
  }

  void propagate() {
    while (!stale_.empty()) {
      const u32 node = stale_.back();
      stale_.pop_back();
      const Step* step = facts_.graph.step(node);
      const bool is_floating =
          step != nullptr && step->is_arithmetic() && is_float(step->operation.source);
      const bool is_product = step != nullptr && step->instruction->modifiers.shape().k != 0;
      for (const u32 input : facts_.graph.inputs(node))
        need(input, is_floating || is_product ? Need::Float : needs_[node]);
      if (step != nullptr && loads(*step)) need_stores_for(*step, needs_[node]);
    }
  }

  void need_stores_for(const Step& load, Need level) {
    if (is_float(load.operation.type)) level = Need::Float;
    const Provenance& read = facts_.provenance(load.addresses[0].base);
    // Each array costs a sweep over the stores, so only so many are told apart.
    constexpr std::size_t kMostSweeps = 256;
    const u32 object = read.is_unknown || swept_.size() > kMostSweeps ? kNone : read.object;
    for (const Space space : {Space::Shared, Space::Local}) {
      if (!facts_.may_be_in(load.addresses[0], space) ||
          !swept_.emplace(space, object, level).second)
        continue;
      for (const u32 index : stores_) {
        const Address& address = steps_[index].addresses[0];
        const Provenance& written = facts_.provenance(address.base);
        const bool is_elsewhere =
            object < Provenance::kMany && written.has_one_object() && !written.is_unknown &&
            address_of(facts_.program, object) != address_of(facts_.program, written.object);
        if (facts_.may_be_in(address, space) && !is_elsewhere) need(index, level);
      }
    }
  }

  void watch_mma_registers() {
    if (!facts_.program.contains(Op::Wgmma)) return;
    std::vector<RegisterUse>& uses = slice_.mma_uses;
    uses.resize(steps_.size());
    for (u32 i = 0; i < steps_.size(); ++i) {
      const Step& step = steps_[i];
      std::span<const Operand> sources = step.in;
      uses[i].role = RegisterUse::role_of(step.op());
      uses[i].writes = step.out;
      if (step.op() == Op::Wgmma)
        sources = sources.subspan(step.out.size(), MmaOperands(*step.instruction).registers_of_a);
      for (const Operand& source : sources) {
        if (facts_.program.registers[source.reg].kind == Register::Kind::Variable)
          uses[i].reads.push_back(source.reg);
      }
    }
    keep_mma_registers(uses, facts_.program.registers.size());
    for (u32 i = 0; i < steps_.size(); ++i) {
      if (slice_.is_watched(i) && steps_[i].guard) need(steps_[i].guard.node, Need::Integer);
    }
  }

  void lay_out() {
    slice_.slot_of.assign(facts_.program.registers.size(), kNone);
    const auto give_slot = [&](u32 reg) {
      if (slice_.slot_of[reg] == kNone) slice_.slot_of[reg] = slice_.slots++;
    };
    slice_.next.resize(steps_.size());
    for (auto i = static_cast<u32>(steps_.size()); i-- > 0;) {
      const Step& step = steps_[i];
      const bool is_computed = needs_[i] != Need::None;
      const bool is_visited = is_computed || acts(step) || slice_.is_watched(i);
      slice_.next[i] = is_visited ? i : slice_.next[i + 1];
      if (!is_visited) continue;
      Step::for_each_source(step, [&](const Operand& operand) {
        if (needs_[operand.node] != Need::None) give_slot(operand.reg);
      });
      if (is_computed) std::for_each(step.out.begin(), step.out.end(), give_slot);
    }
  }

  /// The address of the parameter that a step loads, if it loads one that can be named.
  std::optional<u64> parameter_loaded_by(const Step* step) const {
    if (step == nullptr || step->op() != Op::Ld) return std::nullopt;
    const Address& address = step->addresses[0];
    const Register* symbol = facts_.graph.initial(facts_.graph.source_of(address.base.node));
    if (symbol == nullptr || symbol->kind != Register::Kind::Symbol ||
        facts_.program.objects[symbol->index].space() != Space::Param)
      return std::nullopt;
    return address_of(facts_.program, symbol->index) + symbol->value + address.offset;
  }

  /// Visits once each step that the nodes come from. `visit` adds the nodes to go on to.
  template <class Visit>
  void walk_back(std::vector<u32> nodes, Visit visit) const {
    std::vector<bool> is_seen(facts_.graph.size());
    while (!nodes.empty()) {
      const u32 node = nodes.back();
      nodes.pop_back();
      if (is_seen[node]) continue;
      is_seen[node] = true;
      if (const Step* step = facts_.graph.step(node)) {
        visit(*step, nodes);
      } else {
        nodes.insert(nodes.end(), facts_.graph.inputs(node).begin(),
                     facts_.graph.inputs(node).end());
      }
    }
  }

  /// Walks back from addresses to the parameters that they are made of. In a sum with something
  /// that is known to be an address, a parameter is only an offset.
  void find_pointers() {
    std::vector<u32> addresses;
    for (const Step& step : steps_) {
      for (const Address& address : step.addresses) addresses.push_back(address.base.node);
    }
    walk_back(std::move(addresses), [&](const Step& step, std::vector<u32>& next) {
      if (const auto first = parameter_loaded_by(&step);
          first && size_of(step.operation.type) == 8) {
        for (u64 i = 0; i < step.out.size(); ++i) slice_.pointers.insert(*first + 8 * i);
      }
      const std::span<const Operand> carriers = carriers_of(step, facts_.program);
      const bool has_address =
          std::any_of(carriers.begin(), carriers.end(),
                      [&](const Operand& in) { return facts_.provenance(in).is_address(); });
      for (const Operand& in : carriers) {
        if (!has_address || facts_.provenance(in).is_address()) next.push_back(in.node);
      }
    });
  }

  void find_loop_bounds() {
    // Both arms of an inner loop's test lead back to it, so it is known by its backward branch.
    const auto is_latch = [&](u32 i) {
      return steps_[i].op() == Op::Bra && steps_[i].targets[0] <= i && facts_.flow.reaches(i, i);
    };
    std::vector<u32> conditions;
    for (u32 i = 0; i < steps_.size(); ++i) {
      const Step& step = steps_[i];
      const bool may_end_loop =
          step.guard && step.op() == Op::Bra &&
          (facts_.flow.reaches(step.targets[0], i) != facts_.flow.reaches(i + 1, i) ||
           is_latch(i) || is_latch(i + 1));
      if (!may_end_loop) continue;
      conditions.push_back(step.guard.node);
      slice_.loops_on_data |= slice_.dependences[step.guard.node].on_data;
    }
    walk_back(std::move(conditions), [&](const Step& step, std::vector<u32>& next) {
      const std::optional<u64> parameter = parameter_loaded_by(&step);
      if (parameter && !slice_.pointers.contains(*parameter)) slice_.loop_bounds.insert(*parameter);
      for (const Operand& in : step.in) next.push_back(in.node);
    });
  }

  void find_first_guesses() {
    std::vector<u32> guesses;
    for (const Step& step : steps_) {
      if (step.op() == Op::Atom && step.has(isa::Mod::Cas)) guesses.push_back(step.in[0].node);
    }
    walk_back(std::move(guesses), [&](const Step& step, std::vector<u32>& next) {
      if (step.op() == Op::Ld) slice_.first_guesses.insert(static_cast<u32>(&step - steps_.data()));
      for (const Operand& in : carriers_of(step, facts_.program)) next.push_back(in.node);
      if (step.is_move()) next.push_back(step.in[0].node);
    });
  }

  void find_needles() {
    using Kind = Slice::Needle::Kind;
    const ValueGraph& graph = facts_.graph;
    for (u32 i = 0; i < steps_.size(); ++i) {
      const Step& step = steps_[i];
      if (step.op() != Op::Setp || needs_[i] == Need::None) continue;
      const Register* constant = graph.initial(graph.source_of(step.in[1].node));
      if (constant == nullptr || constant->kind != Register::Kind::Constant) continue;
      const u32 source = graph.source_of(step.in[0].node);
      const Register* special = graph.initial(source);
      const std::optional<u64> parameter = parameter_loaded_by(graph.step(source));
      const bool is_block_index = special != nullptr && special->kind == Register::Kind::Special &&
                                  special->index == static_cast<u32>(isa::Special::Ctaid);
      const bool is_data = graph.step(source) != nullptr && loads(*graph.step(source));
      if (!parameter && !is_block_index && !is_data) continue;
      const Kind kind = parameter ? Kind::Parameter : is_data ? Kind::Data : Kind::BlockIndex;
      const isa::Mod test = step.operation.variant;
      const u64 beyond = test == isa::Mod::Gt || test == isa::Mod::Le ? 1 : 0;
      slice_.needles.insert({kind, parameter.value_or(0), constant->value + beyond});
    }
  }

  const Facts& facts_;
  const std::vector<Step>& steps_;
  Slice& slice_;
  std::vector<Need> needs_;
  std::vector<u32> stale_;
  std::vector<u32> stores_;
  std::set<std::tuple<Space, u32, Need>> swept_;
};

}  // namespace

Slice::Slice(const Facts& facts, bool stored_values)
    : has_stored_values(stored_values),
      dependences(trace_dependence(facts)),
      is_fork(find_forks(facts.program)),
      tallies(find_tallies(facts, dependences)) {
  Slicer(facts, *this).cut();
}

bool is_of_interest(const Step& step, const Facts& facts) {
  const auto is_shared = [&](const Address& address) {
    return address.space == Space::Shared ||
           (address.space == Space::Generic &&
            facts.provenance(address.base).may_point_into(Space::Shared));
  };
  return step.is_barrier() || step.op() == Op::Wgmma || isa::is_tcgen05(step.op()) ||
         (acts(step) && std::any_of(step.addresses.begin(), step.addresses.end(), is_shared));
}

}  // namespace ptxgen::validator
