#include "cpu/steps/steps.hpp"

#include "cpu/group.hpp"
#include "isa/table.hpp"

namespace ptxgen::cpu {

void implement(Step& step, const Simd& simd) {
  using isa::Effect;
  using isa::Op;
  const Op op = step.operation.op;
  const Effect effects = step.instruction->form->effects;
  if (op == Op::Bra) {
    step.flow = Step::Flow::Branch;
  } else if (op == Op::Ret || op == Op::Exit) {
    step.flow = Step::Flow::Exit;
  } else if (op == Op::Trap) {
    step.action = [](const Step& trap, Group& group, LaneMask lanes) {
      group.fault(trap, lanes.lowest(), "the kernel trapped");
    };
  } else if (op == Op::Mma || op == Op::Ldmatrix) {
    implement_matrix(step);
  } else if (includes(effects, Effect::WarpCollective)) {
    implement_warp(step);
  } else if (effects != Effect::None) {
    implement_memory(step, simd);
  } else {
    implement_arithmetic(step, simd);
  }
}

}  // namespace ptxgen::cpu
