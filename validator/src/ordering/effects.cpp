#include "ordering/effects.hpp"

namespace ptxgen::validator {
namespace {

using isa::Mod;
using isa::Modifiers;
using isa::Op;
using Act = MemoryEffects::Act;

Scope scope_of(const Modifiers& modifiers, Scope by_default) {
  switch (modifiers.pick({Mod::Cta, Mod::Cluster, Mod::Gpu, Mod::Gl, Mod::Sys})) {
    case Mod::None: return by_default;
    case Mod::Cta: return Scope::Block;
    case Mod::Cluster: return Scope::Cluster;
    default: return Scope::Device;
  }
}

/// The scope and the semantics that are written, or else the instruction's defaults.
MemoryEffects synchronizing(const Modifiers& modifiers, Scope scope, Mod semantics) {
  const Mod written =
      modifiers.pick({Mod::Relaxed, Mod::Acquire, Mod::Release, Mod::AcqRel, Mod::Sc});
  if (written != Mod::None) semantics = written;
  return {.scope = scope_of(modifiers, scope),
          .acquires = semantics != Mod::Relaxed && semantics != Mod::Release,
          .releases = semantics != Mod::Relaxed && semantics != Mod::Acquire};
}

MemoryEffects of_load_or_store(const Modifiers& modifiers, bool loads) {
  if (modifiers.has(Mod::Nc)) return {.reading = {AccessKind::Read, Scope::None, Proxy::ReadOnly}};
  if (modifiers.pick({Mod::Volatile, Mod::Relaxed, Mod::Acquire, Mod::Release, Mod::Cv}) ==
      Mod::None)
    return {};
  MemoryEffects effects = synchronizing(modifiers, Scope::Device, Mod::Relaxed);
  effects.reading = {AccessKind::AtomicRead, effects.scope};
  effects.writing = {AccessKind::AtomicWrite, effects.scope};
  effects.signals = !loads;
  effects.observes = loads;
  effects.is_volatile = modifiers.has(Mod::Volatile);
  return effects;
}

MemoryEffects of_atomic(const Modifiers& modifiers, bool returns) {
  MemoryEffects effects = synchronizing(modifiers, Scope::Device, Mod::Relaxed);
  effects.writing = {AccessKind::AtomicUpdate, effects.scope};
  effects.signals = true;
  effects.observes = returns;
  return effects;
}

MemoryEffects of_fence(const Modifiers& modifiers) {
  MemoryEffects effects = synchronizing(modifiers, Scope::Device, Mod::AcqRel);
  effects.act = modifiers.has(Mod::MbarrierInit) ? Act::InitializationFence : Act::Fence;
  return effects;
}

MemoryEffects of_proxy_fence(const Modifiers& modifiers) {
  if (modifiers.has(Mod::TensormapGeneric))
    return {.act = modifiers.has(Mod::Acquire) ? Act::MapAcquire : Act::MapRelease};
  if (!modifiers.has(Mod::Async) && !modifiers.has(Mod::AsyncGeneric)) return {};
  return {.act = Act::ProxyFence,
          .fences_shared = modifiers.space() != Space::Global,
          .fences_global = modifiers.has(Mod::Async) && modifiers.space() != Space::Shared};
}

/// Without a queue, a copy reports to an mbarrier.
MemoryEffects of_bulk_copy(const Modifiers& modifiers, bool reduces) {
  const bool is_grouped = modifiers.has(Mod::BulkGroup);
  return {.reading = {AccessKind::Read, Scope::None, Proxy::Bulk},
          .writing = {reduces ? AccessKind::AtomicUpdate : AccessKind::Write,
                      reduces ? Scope::Device : Scope::None, Proxy::Bulk},
          .reads_in = is_grouped ? Queue::BulkReads : Queue::None,
          .writes_in = is_grouped ? Queue::BulkWrites : Queue::None};
}

/// Unlike a bulk copy's, its completion releases what its thread has done.
MemoryEffects of_async_store(bool reduces) {
  return {.writing = {reduces ? AccessKind::AtomicUpdate : AccessKind::Write,
                      reduces ? Scope::Cluster : Scope::None, Proxy::Either},
          .scope = Scope::Cluster,
          .releases = true};
}

MemoryEffects on_mbarrier(const Modifiers& modifiers, Mod semantics,
                          MemoryEffects::Counting counting = {}) {
  MemoryEffects effects = synchronizing(modifiers, Scope::Block, semantics);
  effects.writing = kOnMbarrier;
  effects.counting = counting;
  return effects;
}

MemoryEffects on_queues(Act act, Queue reads, Queue writes) {
  return {.reads_in = reads, .writes_in = writes, .act = act};
}

}  // namespace

MemoryEffects memory_effects_of(const ir::Instruction& instruction) {
  using enum Queue;
  const Modifiers& modifiers = instruction.modifiers;
  switch (const Op op = instruction.op()) {
    case Op::Ld:
    case Op::St: return of_load_or_store(modifiers, op == Op::Ld);
    case Op::Atom:
    case Op::Red: return of_atomic(modifiers, op == Op::Atom);
    case Op::Fence:
    case Op::Membar: return of_fence(modifiers);
    case Op::TensormapCpFenceproxy:
    case Op::FenceProxy: return of_proxy_fence(modifiers);
    case Op::Shfl:
    case Op::Vote: return {.act = Act::Exchange};
    case Op::Griddepcontrol: return {.act = modifiers.has(Mod::Wait) ? Act::GridWait : Act::None};

    case Op::CpAsync: return on_queues(Act::None, Copies, Copies);
    case Op::CpAsyncCommit: return on_queues(Act::Commit, None, Copies);
    case Op::CpAsyncWait: return on_queues(Act::Wait, None, Copies);
    case Op::CpAsyncWaitAll: return on_queues(Act::CommitAndWait, None, Copies);

    case Op::ClusterTryCancel:
    case Op::CpAsyncBulk:
    case Op::CpAsyncBulkTensor: return of_bulk_copy(modifiers, false);
    case Op::CpReduceAsyncBulk:
    case Op::CpReduceAsyncBulkTensor: return of_bulk_copy(modifiers, true);
    case Op::CpAsyncBulkCommit: return on_queues(Act::Commit, BulkReads, BulkWrites);
    case Op::CpAsyncBulkWait:
      return on_queues(Act::Wait, BulkReads, modifiers.has(Mod::Read) ? None : BulkWrites);
    case Op::StAsync:
    case Op::RedAsync: return of_async_store(op == Op::RedAsync);

    case Op::Wgmma:
      return {.reading = {AccessKind::Read, Scope::None, Proxy::Mma}, .reads_in = Mmas};
    case Op::WgmmaCommit: return on_queues(Act::Commit, Mmas, None);
    case Op::WgmmaWait: return on_queues(Act::Wait, Mmas, None);

    case Op::Tcgen05Alloc: return {.writing = {AccessKind::Write, Scope::None, Proxy::Either}};
    case Op::Tcgen05Mma:
    case Op::Tcgen05Cp:
      return {.reading = {AccessKind::Read, Scope::None, Proxy::Mma}, .reads_in = TensorOps};
    case Op::Tcgen05Ld: return on_queues(Act::None, TensorLoads, None);
    case Op::Tcgen05St: return on_queues(Act::None, TensorStores, None);
    case Op::Tcgen05WaitLd: return on_queues(Act::CommitAndWait, TensorLoads, None);
    case Op::Tcgen05WaitSt: return on_queues(Act::CommitAndWait, TensorStores, None);
    case Op::Tcgen05Commit:
      // It follows the MMAs, and so all that they had to follow.
      return {.writing = kOnMbarrier,
              .scope = Scope::Cluster,
              .releases = true,
              .counting = {.arrives = true}};

    case Op::MbarrierInit:
      return {.writing = {AccessKind::Write, Scope::None, Proxy::Either},
              .writes_in = Initializations};
    case Op::MbarrierInval: return on_mbarrier(modifiers, Mod::Relaxed);
    case Op::MbarrierExpectTx: return on_mbarrier(modifiers, Mod::Relaxed, {.expects_bytes = true});
    case Op::MbarrierCompleteTx:
      return on_mbarrier(modifiers, Mod::Relaxed, {.completes_bytes = true});
    case Op::MbarrierArrive:
    case Op::MbarrierArriveDrop:
      return on_mbarrier(modifiers, Mod::Release,
                         {.arrives = true,
                          .drops = op == Op::MbarrierArriveDrop,
                          .expects_bytes = modifiers.has(Mod::ExpectTx)});
    case Op::CpAsyncMbarrierArrive: return on_mbarrier(modifiers, Mod::Relaxed);
    case Op::MbarrierTestWait:
    case Op::MbarrierTryWait: return on_mbarrier(modifiers, Mod::Acquire);
    case Op::BarrierClusterArrive: return synchronizing(modifiers, Scope::Cluster, Mod::Release);
    default: return {};
  }
}

}  // namespace ptxgen::validator
