#include "cpu/steps/steps.hpp"

#include <algorithm>

#include "isa/table.hpp"

namespace ptxgen::cpu {

using isa::Mod;
using isa::Op;

bool can_run(const isa::Form& form) {
  // No tensor map that the runtime makes is for im2col.
  const auto is_im2col = [](const isa::Slot& slot) {
    return slot.choices[static_cast<std::size_t>(Mod::Im2col)] ||
           slot.choices[static_cast<std::size_t>(Mod::Im2colNoOffs)];
  };
  return form.effects == isa::Effect::Hint ||
         std::none_of(slots_of(form).begin(), slots_of(form).end(), is_im2col);
}

void implement(Step& step, const Simd& simd) {
  switch (step.operation.op) {
    case Op::Ld:
    case Op::Ldu:
    case Op::St: return step.is_strong() ? implement_atomic(step) : implement_memory(step, simd);
    case Op::Atom:
    case Op::Red: return implement_atomic(step);
    case Op::Fence:
    case Op::FenceProxy:
    case Op::Griddepcontrol:
    case Op::Membar:
    case Op::MembarProxy: return implement_fence(step);

    case Op::Bra:
    case Op::BrxIdx:
    case Op::Call:
    case Op::Ret:
    case Op::Exit:
    case Op::Trap:
    case Op::Brkpt:
    case Op::Alloca:
    case Op::Stacksave:
    case Op::Stackrestore: return implement_control(step);

    case Op::Activemask:
    case Op::Bar:
    case Op::Barrier:
    case Op::BarWarp:
    case Op::Elect:
    case Op::Match:
    case Op::Redux:
    case Op::Shfl:
    case Op::Vote: return implement_warp(step);

    case Op::Ldmatrix:
    case Op::Stmatrix:
    case Op::Movmatrix:
    case Op::Mma:
    case Op::WmmaLoadA:
    case Op::WmmaLoadB:
    case Op::WmmaLoadC:
    case Op::WmmaMma:
    case Op::WmmaStore: return implement_matrix(step);
    case Op::Wgmma:
    case Op::WgmmaCommit:
    case Op::WgmmaFence:
    case Op::WgmmaWait: return implement_warpgroup(step);

    case Op::CpAsync:
    case Op::CpAsyncCommit:
    case Op::CpAsyncWait:
    case Op::CpAsyncWaitAll:
    case Op::CpAsyncMbarrierArrive: return implement_copy(step);
    case Op::CpAsyncBulk:
    case Op::CpAsyncBulkCommit:
    case Op::CpAsyncBulkWait:
    case Op::CpReduceAsyncBulk:
    case Op::ClusterTryCancel:
    case Op::StBulk:
    case Op::StAsync:
    case Op::RedAsync: return implement_bulk(step);
    case Op::CpAsyncBulkTensor:
    case Op::CpReduceAsyncBulkTensor:
    case Op::TensormapCpFenceproxy:
    case Op::TensormapReplace: return implement_tensor(step);

    case Op::BarrierClusterArrive:
    case Op::BarrierClusterWait:
    case Op::MbarrierArrive:
    case Op::MbarrierArriveDrop:
    case Op::MbarrierCompleteTx:
    case Op::MbarrierExpectTx:
    case Op::MbarrierInit:
    case Op::MbarrierInval:
    case Op::MbarrierPendingCount:
    case Op::Tcgen05Commit:
    case Op::MbarrierTestWait:
    case Op::MbarrierTryWait: return implement_mbarrier(step);

    case Op::ClusterQueryCancel:
    case Op::Discard:
    case Op::Getctarank:
    case Op::Isspacep:
    case Op::Mapa:
    case Op::Setmaxnreg: return implement_machine(step);
    default: break;
  }
  if (isa::is_tcgen05(step.operation.op)) return implement_tensor_memory(step);
  step.has(Mod::B128) || step.instruction->form->effects == isa::Effect::Hint
      ? implement_machine(step)
      : implement_arithmetic(step, simd);
}

}  // namespace ptxgen::cpu
