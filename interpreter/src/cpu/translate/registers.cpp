#include "cpu/translate/registers.hpp"

#include "cpu/group.hpp"
#include "cpu/translate/liveness.hpp"

namespace ptxgen::cpu::jit {

namespace {

const Code::Constant* constant_in(const Code& code, Slot slot) {
  const auto found = std::partition_point(
      code.constants.begin(), code.constants.end(),
      [&](const Code::Constant& each) { return each.slot.offset < slot.offset; });
  return found != code.constants.end() && found->slot.offset == slot.offset ? &*found : nullptr;
}

}  // namespace

bool Registers::is_sink(Slot slot) const {
  const Slot sink = group_.code().sink;
  return sink && slot.offset == sink.offset;
}

Value Registers::first_read(Slot slot, State& state, bool has_shape) {
  Value value;
  const Code::Constant* constant = constant_in(group_.code(), slot);
  if (constant != nullptr && !constant->is_shared_address) {
    const u64 bits = group_.get(slot, 0);
    if (slot.bits == 1) {
      value = {graph_.constant(0 - static_cast<u32>(bits))};
      if (has_shape) value.mask = {bits != 0 ? trace_.lanes : LaneMask()};
    } else {
      if (slot.bits < 64) value.node = graph_.constant(static_cast<u32>(bits));
      if (has_shape && slot.bits >= 32) value.shape = trace_.shapes.constant(slot.bits, bits);
    }
    return value;
  }
  if (slot.bits < 64) {
    const VectorOp op = slot.bits == 1 ? VectorOp::PredicateRow
                        : slot.uniform ? VectorOp::Uniform
                                       : VectorOp::Row;
    value.node = state.row = graph_.add({.op = op, .number = slot.offset});
    state.free_from = graph_.pass();
  }
  const bool is_settled = constant != nullptr || group_.code().settled_slots.contains(slot.offset);
  if (has_shape && slot.bits == 1) {
    value.mask = trace_.shapes.observe_predicate(group_, slot, is_settled);
    graph_[value.node].fact = *value.mask;
  }
  if (has_shape && slot.bits >= 32) value.shape = trace_.shapes.observe(group_, slot, is_settled);
  return value;
}

Value Registers::read(Slot slot, bool is_float) {
  const bool is_negated = std::exchange(slot.negated, false);
  State& state = states_[slot.offset];
  if (!state.value || is_sink(slot))
    state.value =
        first_read(slot, state, has_shapes_ && !state.is_touched && !is_float && !is_sink(slot));
  if (!is_negated) return *state.value;
  Value inverse{graph_.invert(state.value->node), {}, state.value->mask};
  if (inverse.mask) {
    inverse.mask->lanes = trace_.lanes - inverse.mask->lanes;
    graph_[inverse.node].fact = *inverse.mask;
  }
  return inverse;
}

Value Registers::with_node(Value value) {
  if (value.node == 0 && (value.mask || value.shape->bits < 64))
    value.node = graph_.add({value.mask ? VectorOp::Known : VectorOp::Shaped});
  if (Node& node = graph_[value.node]; value.node != 0 && node.fact.index() == 0) {
    if (value.mask) node.fact = *value.mask;
    if (value.shape && node.op != VectorOp::Row) node.fact = *value.shape;
  }
  return value;
}

void Registers::write(Slot slot, const Value& value) {
  if (is_sink(slot)) return;
  State& state = states_[slot.offset];
  state.value = with_node(value);
  state.bits = slot.bits;
  state.is_dirty = state.is_touched = true;
}

bool Registers::is_untouched(Slot slot) const {
  const auto found = states_.find(slot.offset);
  return found == states_.end() || !found->second.is_touched;
}

Value Registers::select(const Value& where, const Value& yes, const Value& no) {
  Value chosen;
  if (yes.node != 0 && no.node != 0) chosen.node = graph_.select(where.node, yes.node, no.node);
  if (!where.mask) return chosen;
  if (yes.shape && no.shape) {
    // As arithmetic, one translation serves every place in a ring of stages.
    Shapes& shapes = trace_.shapes;
    const bool is_scalar =
        where.truth && yes.shape->bits == 32 && yes.shape->is_uniform() && no.shape->is_uniform();
    chosen.shape =
        is_scalar ? shapes.add(*no.shape, *shapes.multiply(shapes.subtract(*yes.shape, *no.shape),
                                                           *where.truth))
                  : shapes.select(*where.mask, *yes.shape, *no.shape);
  }
  if (yes.mask && no.mask) {
    Scalars& scalars = trace_.scalars;
    chosen.mask = {(yes.mask->lanes & where.mask->lanes) | (no.mask->lanes - where.mask->lanes),
                   scalars.both(where.mask->proof, scalars.both(yes.mask->proof, no.mask->proof))};
  }
  return chosen;
}

void Registers::overwrite(State& state, u32 pass) {
  if (state.row != 0) graph_[std::exchange(state.row, 0)].overwritten_in = pass;
}

void Registers::flush(u32 offset, State& state) {
  if (!std::exchange(state.is_dirty, false)) return;
  using Kind = Effect::Kind;
  const NodeId node = state.bits == 64
                          ? graph_.add({.op = VectorOp::Shaped, .fact = *state.value->shape})
                          : state.value->node;
  // As early as it can be, so that the value needs no home.
  const u32 pass =
      graph_[node].is_leaf() ? graph_.pass() : std::max(graph_[node].pass, state.free_from);
  const Kind kind = state.bits == 64  ? Kind::WideRow
                    : state.bits == 1 ? Kind::Predicate
                                      : Kind::Row;
  trace_.effects.push_back({kind, pass, offset, {node}});
  overwrite(state, pass);
}

void Registers::hand_over(const Step& step) {
  const u32 pass = graph_.pass();
  for_each_source(step, overwrites_results(step), [&](Slot slot) {
    State& state = states_[slot.offset];
    flush(slot.offset, state);
    state.free_from = pass + 1;
  });
  for (const Slot slot : step.out) {
    State& state = states_[slot.offset];
    overwrite(state, pass);
    state = {.value = std::nullopt, .free_from = pass + 1, .is_touched = true};
  }
}

void Registers::finish(const Liveness& liveness, u32 pc) {
  std::vector<u32> dirty;
  for (const auto& [offset, state] : states_) {
    if (state.is_dirty) dirty.push_back(offset);
  }
  const std::vector<Liveness::Need> needs = liveness.needs_at(pc, dirty);
  for (std::size_t i = 0; i < dirty.size(); ++i) {
    State& state = states_[dirty[i]];
    if (needs[i] == Liveness::Need::Number) state.value->node = graph_.raw(state.value->node);
    if (needs[i] != Liveness::Need::None) flush(dirty[i], state);
  }
}

}  // namespace ptxgen::cpu::jit
