// The walk through a trace's steps.
#include "cpu/group.hpp"
#include "cpu/steps/mma_run.hpp"
#include "cpu/translate/accesses.hpp"

namespace ptxgen::cpu::jit {
namespace {

using Flow = Step::Flow;
using isa::Op;
using V = VectorOp;

class Recorder {
 public:
  Recorder(Trace& trace, const Group& group, Boldness boldness, bool may_take_turn)
      : trace_(trace),
        graph_(trace.graph),
        group_(group),
        boldness_(boldness),
        may_take_turn_(may_take_turn),
        registers_(trace, group, boldness != Boldness::Cautious),
        accesses_(trace, registers_) {}

  void record(const Liveness& liveness, u32 pc, u32 stop) {
    first_ = pc;
    while (pc < (trace_.takes_turn ? first_ : stop) && trace_.steps < Translator::kMostSteps) {
      const std::optional<Advance> advance = take(pc);
      if (!advance) break;
      trace_.steps += advance->steps;
      trace_.furthest = std::max(trace_.furthest, pc + advance->steps - 1);
      pc = advance->pc;
    }
    trace_.end = pc;
    registers_.finish(liveness, pc);
  }

 private:
  struct Advance {
    u32 pc;
    u32 steps = 1;
  };

  /// Nothing if the trace ends before the step.
  std::optional<Advance> take(u32 pc) {
    const std::span<const Step> rest = std::span(group_.code().steps).subspan(pc);
    const Step& step = rest.front();
    const Advance next{pc + 1};
    if (step.is_hoisted) return next;
    const bool is_watched = boldness_ == Boldness::Watched;
    if (step.is_implicit || (is_watched && (step.mma_use != 0 || !step.is_arithmetic)))
      return std::nullopt;
    if (step.is_arithmetic && arithmetic(step)) return translated(next);

    const bool is_access = Accesses::can_take(step);
    const bool needs_lanes = is_access || (step.flow != Flow::Straight && !closes_own_loop(step));
    if (const std::optional<LaneMask> active = needs_lanes ? active_lanes(step) : std::nullopt) {
      if (!*active) return translated(next);
      if (is_access && accesses_.take(step, *active)) return translated(next);
      if (step.flow == Flow::Branch && (step.number > pc || take_turn(step)))
        return translated({step.number});
    }
    if (is_needless_barrier(step)) {
      ++trace_.barriers;
      return translated(next);
    }
    if (is_watched || !can_call(step)) return std::nullopt;
    if (step.operation.op == Op::Shfl && step.flow == Flow::Members && accesses_.shuffle(step))
      return translated(next);
    if (next_trace_may_take(step)) return std::nullopt;

    const std::span<const Step> steps = rest.first(step.mma_run ? step.mma_run->steps() : 1);
    for (const Step& each : steps) registers_.hand_over(each);
    // A poll burns fuel, and may leave none for the turn.
    may_take_turn_ &= !step.is_strong() && !step.memory.observes;
    trace_.calls.push_back({graph_.pass(), steps});
    if (step.operation.op != Op::CpAsyncCommit) graph_.end_pass();
    return Advance{pc + static_cast<u32>(steps.size()), static_cast<u32>(steps.size())};
  }

  Advance translated(Advance advance) {
    ++trace_.steps_translated;
    return advance;
  }

  /// The scheduler takes such a branch, so that one translation serves the last turn too.
  bool closes_own_loop(const Step& step) const {
    return step.flow == Flow::Branch && step.number == first_;
  }

  /// A trace that begins after a barrier in a loop goes on round to that barrier.
  bool take_turn(const Step& branch) {
    if (branch.number > first_ || !std::exchange(may_take_turn_, false)) return false;
    return trace_.takes_turn = true;
  }

  /// Those in which the guard holds, if the trace can count on them.
  std::optional<LaneMask> active_lanes(const Step& step) {
    if (!step.guard) return trace_.lanes;
    const std::optional<KnownMask> guard = registers_.read(step.guard).mask;
    if (!guard) return std::nullopt;
    const bool is_mixed = guard->lanes && guard->lanes != trace_.lanes;
    if (is_mixed && step.flow != Flow::Straight) return std::nullopt;
    trace_.scalars.demand(guard->proof);
    return guard->lanes;
  }

  bool is_needless_barrier(const Step& step) const {
    return step.flow == Flow::Barrier && !step.guard && !group_.code().has_partial_barrier &&
           trace_.lanes.count() == group_.job().block_threads();
  }

  /// Whether the step is sure to run at once, and to write only its own results.
  bool can_call(const Step& step) {
    if (step.flow == Flow::Straight) return !step.guard || step.operation.op != Op::CpAsyncCommit;
    if (!trace_.lanes.has_whole_warps() || step.guard || step.operation.op == Op::Wgmma)
      return false;
    return step.flow == Flow::WholeWarp ||
           (step.flow == Flow::Members &&
            graph_.constant_in(registers_.read(step.members).node) == ~u32{0});
  }

  /// A trace that begins at the step can observe the shapes that this one lacks.
  bool next_trace_may_take(const Step& step) {
    if (boldness_ == Boldness::Cautious) return false;
    const auto lacks_shape = [&](Slot slot) {
      const Value value = registers_.read(slot);
      return !value.shape && !value.mask && !registers_.is_untouched(slot);
    };
    if (Accesses::can_take(step)) {
      return (step.guard && lacks_shape(step.guard)) || lacks_shape(step.addresses[0].base) ||
             (step.operation.op == Op::CpAsync && lacks_shape(step.addresses[1].base));
    }
    return step.is_arithmetic && !is_float(step.operation.source) && step.out[0].bits == 64 &&
           std::any_of(step.in.begin(), step.in.end(), lacks_shape);
  }

  bool arithmetic(const Step& step) {
    if (step.operation.is_approximate() && group_.job().launch.inspection.worst_error) return false;
    // A literal 0 may be an index too.
    const bool has_floats = step.operation.source == Type::F32;
    sources_.clear();
    for (const Slot slot : step.in)
      sources_.push_back(registers_.read(slot, has_floats && slot.bits == 32 && !slot.uniform));
    std::vector<Value> results = results_of(step, sources_);
    if (results.size() != step.out.size()) return false;
    for (std::size_t i = 0; i < results.size(); ++i) {
      const auto is_known = [](const Value& value) {
        return value.node != 0 || value.shape || value.mask;
      };
      if (!is_known(results[i])) return false;
      if (!step.guard) continue;
      results[i] = registers_.select(registers_.read(step.guard), registers_.with_node(results[i]),
                                     registers_.read(step.out[i]));
      if (!is_known(results[i])) return false;
    }
    for (std::size_t i = 0; i < results.size(); ++i) registers_.write(step.out[i], results[i]);
    return true;
  }

  std::vector<Value> results_of(const Step& step, std::span<const Value> sources) {
    const Op op = step.operation.op;
    if (op == Op::Mov) return moved(step, sources);
    if (step.out.size() != 1) return {};
    if (op == Op::Selp) return {registers_.select(sources[2], sources[0], sources[1])};
    Value result = predict(trace_.shapes, trace_.scalars, trace_.lanes, step, sources);
    result.node = compute(graph_, step, sources);
    return {result};
  }

  std::vector<Value> moved(const Step& step, std::span<const Value> sources) {
    const auto have = [](std::span<const Slot> slots, std::size_t count, u32 bits) {
      return slots.size() == count &&
             std::all_of(slots.begin(), slots.end(), [&](Slot slot) { return slot.bits == bits; });
    };
    if (have(step.in, step.out.size(), step.out[0].bits)) return {sources.begin(), sources.end()};
    const NodeId first = sources[0].node;
    if (have(step.in, 1, 32) && have(step.out, 2, 16))
      return {{extend(graph_, first, Type::U16)}, {graph_.with_number(V::ShrBy, 16, first)}};
    if (have(step.in, 2, 16) && have(step.out, 1, 32))
      return {{graph_.apply(V::Or, first, graph_.with_number(V::ShlBy, 16, sources[1].node))}};
    return {};
  }

  Trace& trace_;
  Graph& graph_;
  const Group& group_;
  Boldness boldness_;
  bool may_take_turn_;
  u32 first_ = 0;
  Registers registers_;
  Accesses accesses_;
  std::vector<Value> sources_;
};

}  // namespace

void record(Trace& trace, const Group& group, const Liveness& liveness, u32 pc, u32 stop,
            Boldness boldness, bool may_take_turn) {
  Recorder(trace, group, boldness, may_take_turn).record(liveness, pc, stop);
}

}  // namespace ptxgen::cpu::jit
