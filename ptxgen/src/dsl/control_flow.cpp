#include <ptxgen/dsl/builder.hpp>

#include "dsl/blocks.hpp"

namespace ptxgen {
namespace {

using detail::Emitter;
using detail::Use;

void emit_if(Emitter& emitter, const Use& condition, bool when, isa::Op op,
             std::vector<ir::Operand> operands = {}) {
  if (condition.value.is_constant() && (condition.value.bits != 0) != when) return;
  emitter.emit(condition.site, op, {}, std::move(operands), emitter.guard(condition, !when));
}

void branch(Emitter& emitter, const ir::Atom& label, const Use& condition, bool when = true) {
  emit_if(emitter, condition, when, isa::Op::Bra, {label});
}

const Emitter::Loop& innermost_loop(Emitter& emitter, Site site) {
  if (emitter.loops().empty()) emitter.fail(site, "this is not inside for_() or while_()");
  if (!emitter.loops().back().end)
    emitter.fail(site, "a pipeline's steps cannot be left early; use if_() to skip work");
  return emitter.loops().back();
}

void begin_body(Emitter& emitter, const Emitter::Loop& loop) {
  emitter.loops().push_back(loop);
  emitter.begin_block();
}

void end_body(Emitter& emitter) {
  emitter.end_block();
  emitter.loops().pop_back();
}

}  // namespace

namespace detail {

Branch::Branch(Emitter& emitter, const Use& condition)
    : emitter_(&emitter), end_(emitter.label("end_if")) {
  branch(emitter, end_, condition, false);
  emitter.begin_block();
}

void Branch::begin_otherwise(Site site) {
  Emitter& emitter = *emitter_;
  if (!emitter.unplace(end_)) emitter.fail(site, "else_() must come straight after an if_()");
  const ir::Atom start = std::exchange(end_, emitter.label("end_else"));
  branch(emitter, end_, Arg<bool>(true, site));
  emitter.place(start);
  emitter.begin_block();
}

void Branch::end() {
  emitter_->end_block();
  emitter_->place(end_);
}

CountedLoop::CountedLoop(Emitter& emitter, const Use& begin, const Use& end, const Use& step)
    : emitter_(&emitter),
      limit_{snapshot(end), begin.site},
      step_{snapshot(step), begin.site},
      top_(emitter.label("loop")),
      labels_{emitter.label("next"), emitter.label("end_loop")},
      counter_(emitter.variable(begin.value.type, "i")) {
  if (step.value.is_constant() && step.value.bits == 0)
    emitter.fail(begin.site, "a loop with a step of 0 never ends");
  emitter.move(counter_, begin);
  branch(emitter, labels_.end, {apply(Binary::Lt, begin, limit_), begin.site}, false);
  emitter.place(top_);
  begin_body(emitter, labels_);
}

void CountedLoop::end() {
  Emitter& emitter = *emitter_;
  const Site site = limit_.site;
  end_body(emitter);
  emitter.place(labels_.next);
  assign(counter_, {apply(Binary::Add, {counter_, site}, step_), site});
  branch(emitter, top_, {apply(Binary::Lt, {counter_, site}, limit_), site});
  emitter.place(labels_.end);
}

ConditionalLoop::ConditionalLoop(Emitter& emitter, const std::function<Val<bool>()>& condition)
    : emitter_(&emitter), labels_{emitter.label("while"), emitter.label("end_while")} {
  emitter.place(labels_.next);
  emitter.begin_block();
  branch(emitter, labels_.end, Arg<bool>(condition()), false);
  emitter.end_block();
  begin_body(emitter, labels_);
}

void ConditionalLoop::end() {
  end_body(*emitter_);
  branch(*emitter_, labels_.next, Arg<bool>(true));
  emitter_->place(labels_.end);
}

SharedScope::SharedScope(Builder& k) : k_(&k), top_(Emitter::of(k).shared_memory().top()) {
  // In a loop, the last turn may still be using the memory for a later array.
  if (!Emitter::of(k).loops().empty()) k.barrier();
  Emitter::of(k).begin_block();
}

void SharedScope::end() {
  Emitter& emitter = Emitter::of(*k_);
  emitter.end_block();
  const ir::Instruction* last = emitter.last_instruction();
  if (last == nullptr || last->op() != isa::Op::Bar || last->operands.size() != 1) k_->barrier();
  emitter.shared_memory().release_to(top_);
}

}  // namespace detail

void Builder::if_(Arg<bool> condition, const Body& then, const Body& otherwise) {
  if (condition.value.is_constant()) {
    emitter_->begin_block();
    if (const Body& taken = condition.value.bits != 0 ? then : otherwise) taken();
    emitter_->end_block();
    return;
  }
  detail::Branch block(*emitter_, condition);
  if (then) then();
  block.end();
  if (!otherwise) return;
  block.begin_otherwise(condition.site);
  otherwise();
  block.end();
}

void Builder::for_(Arg<u32> begin, Arg<u32> end, Arg<u32> step, const LoopBody& body) {
  detail::CountedLoop loop(*emitter_, begin, end, step);
  body(Val<u32>(loop.counter()));
  loop.end();
}

void Builder::while_(const std::function<Val<bool>()>& condition, const Body& body) {
  detail::ConditionalLoop loop(*emitter_, condition);
  body();
  loop.end();
}

void Builder::shared_scope(const Body& body) {
  detail::SharedScope scope(*this);
  body();
  scope.end();
}

void Builder::no_unroll(Site site) {
  if (emitter_->loops().empty() || !emitter_->begin_block_with(R"(.pragma "nounroll";)"))
    emitter_->fail(site, "no_unroll() must come first in the body of a for_()");
}

void Builder::break_if(Arg<bool> condition) {
  branch(*emitter_, innermost_loop(*emitter_, condition.site).end, condition);
}
void Builder::continue_if(Arg<bool> condition) {
  branch(*emitter_, innermost_loop(*emitter_, condition.site).next, condition);
}

void Builder::return_if(Arg<bool> condition) { emit_if(*emitter_, condition, true, isa::Op::Ret); }
void Builder::trap_if(Arg<bool> condition) { emit_if(*emitter_, condition, true, isa::Op::Trap); }

}  // namespace ptxgen
