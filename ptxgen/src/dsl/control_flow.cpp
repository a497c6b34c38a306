#include <ptxgen/dsl/builder.hpp>

#include "dsl/emitter.hpp"

namespace ptxgen {
namespace {

using detail::Binary;
using detail::Emitter;
using detail::Use;
using detail::Value;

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

template <class Body>
void loop_body(Emitter& emitter, const Emitter::Loop& loop, const Body& body) {
  emitter.loops().push_back(loop);
  emitter.in_block(body);
  emitter.loops().pop_back();
}

}  // namespace

void Builder::if_(Arg<bool> condition, const Body& then, const Body& otherwise) {
  Emitter& emitter = *emitter_;
  if (condition.value.is_constant()) {
    if (const Body& taken = condition.value.bits != 0 ? then : otherwise) emitter.in_block(taken);
    return;
  }
  const ir::Atom end = emitter.label("end_if");
  const ir::Atom skip = otherwise ? emitter.label("else") : end;
  branch(emitter, skip, condition, false);
  if (then) emitter.in_block(then);
  if (otherwise) {
    branch(emitter, end, Arg<bool>(true, condition.site));
    emitter.place(skip);
    emitter.in_block(otherwise);
  }
  emitter.place(end);
}

void Builder::for_(Arg<u32> begin, Arg<u32> end, Arg<u32> step, const LoopBody& body) {
  Emitter& emitter = *emitter_;
  const Site site = begin.site;
  if (step.value.is_constant() && step.value.bits == 0)
    emitter.fail(site, "a loop with a step of 0 never ends");
  const Use limit{snapshot(end), site};
  const Use stride{snapshot(step), site};
  const ir::Atom top = emitter.label("loop");
  const Emitter::Loop loop{emitter.label("next"), emitter.label("end_loop")};

  const Value counter = variable(begin, "i");
  branch(emitter, loop.end, {apply(Binary::Lt, begin, limit), site}, false);
  emitter.place(top);
  loop_body(emitter, loop, [&] { body(Val<u32>(emitter.pinned(counter))); });
  emitter.place(loop.next);
  assign(counter, {apply(Binary::Add, {counter, site}, stride), site});
  branch(emitter, top, {apply(Binary::Lt, {counter, site}, limit), site});
  emitter.place(loop.end);
}

void Builder::while_(const std::function<Val<bool>()>& condition, const Body& body) {
  Emitter& emitter = *emitter_;
  const Emitter::Loop loop{emitter.label("while"), emitter.label("end_while")};
  emitter.place(loop.next);
  emitter.in_block([&] { branch(emitter, loop.end, Arg<bool>(condition()), false); });
  loop_body(emitter, loop, body);
  branch(emitter, loop.next, Arg<bool>(true));
  emitter.place(loop.end);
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
