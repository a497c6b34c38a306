// What each instruction touches and orders, in the terms of PTX's memory model. The linter's
// simulation and the interpreter both go by this, and neither reads those modifiers itself.
#pragma once

#include "ir/ir.hpp"

namespace ptxgen::validator {

/// The threads that a strong access or a fence reaches. It is also how far apart two threads are.
enum class Scope : std::uint8_t {
  None,  ///< of a weak access
  Block,
  Cluster,
  Device,  ///< or the system
};

enum class AccessKind : std::uint8_t {
  Read,
  Write,
  AtomicRead,
  AtomicWrite,
  AtomicUpdate,
  /// The strong store of `x = x + 1`. Readers may watch it, but it can undo another's write.
  SplitUpdate,
};

constexpr bool writes(AccessKind kind) {
  return kind != AccessKind::Read && kind != AccessKind::AtomicRead;
}
constexpr bool is_atomic(AccessKind kind) { return kind >= AccessKind::AtomicRead; }

/// The path by which an access goes to memory.
enum class Proxy : std::uint8_t {
  Generic,
  Bulk,      ///< the async proxy, for a bulk or TMA copy
  Mma,       ///< the async proxy, for an operand of `wgmma` or `tcgen05`
  Map,       ///< the tensormap proxy, by which TMA reads its tensor map
  ReadOnly,  ///< the cache of `ld.global.nc`, which no fence makes coherent
  Either,    ///< needs no proxy fence: an mbarrier, or `st.async`
};

constexpr bool is_async(Proxy proxy) { return proxy == Proxy::Bulk || proxy == Proxy::Mma; }

/// How an access is made.
struct Manner {
  constexpr Manner(AccessKind what = AccessKind::Read, Scope reach = Scope::None,
                   Proxy path = Proxy::Generic)
      : kind(what), scope(reach), proxy(path) {}

  AccessKind kind : 3;
  Scope scope : 2;
  Proxy proxy : 3;

  bool operator==(const Manner&) const = default;
};

/// Whether two accesses to one byte race unless something orders them.
constexpr bool clash(Manner a, Manner b, Scope distance) {
  if (!writes(a.kind) && !writes(b.kind)) return false;
  if (a.scope < distance || b.scope < distance) return true;
  return writes(a.kind) && writes(b.kind) &&
         (a.kind == AccessKind::SplitUpdate || b.kind == AccessKind::SplitUpdate);
}

/// Work that a warp does apart from its threads' program order.
enum class Queue : std::uint8_t {
  None,
  Copies,       ///< `cp.async`
  BulkReads,    ///< the sources of `cp.async.bulk` with `.bulk_group`
  BulkWrites,   ///< and their destinations, which `wait_group.read` does not wait for
  Mmas,         ///< `wgmma`
  TensorOps,    ///< `tcgen05.mma` and `tcgen05.cp`, which `tcgen05.commit` reports on
  TensorLoads,  ///< `tcgen05.ld`
  TensorStores,
  /// `mbarrier.init`. It is over at once, but `fence.mbarrier_init` releases nothing else.
  Initializations,
};

/// Whether each lane waits for its own work in a queue, and for no other lane's.
constexpr bool is_per_lane(Queue queue) {
  return queue < Queue::Mmas || queue == Queue::Initializations;
}

struct MemoryEffects {
  /// What an instruction with no address orders.
  enum class Act : std::uint8_t {
    None,
    Fence,
    InitializationFence,
    ProxyFence,
    MapRelease,
    MapAcquire,
    Commit,
    Wait,
    CommitAndWait,
    GridWait,
    Exchange,  ///< a shuffle or a vote
  };
  /// What it does to the counts of its mbarrier.
  struct Counting {
    bool arrives = false;
    bool drops = false;
    bool expects_bytes = false;
    bool completes_bytes = false;
  };

  Manner reading{};
  Manner writing{AccessKind::Write};
  /// The queues that those accesses join, or that it commits or waits for.
  Queue reads_in = Queue::None;
  Queue writes_in = Queue::None;

  Act act = Act::None;
  Scope scope = Scope::None;  ///< of what it acquires and releases
  bool acquires = false;
  bool releases = false;
  bool signals = false;   ///< it is a strong write, which can complete a release
  bool observes = false;  ///< it is a strong read, which can begin an acquire; `red` cannot
  bool is_volatile = false;
  bool fences_shared = false;  ///< of a proxy fence
  bool fences_global = false;
  Counting counting{};

  /// Volatile shared memory, in a kernel with no fence, counts on a warp moving in step. It is
  /// checked as if it were weak.
  Manner manner(bool is_write, bool is_shared_without_fence = false) const {
    if (is_volatile && is_shared_without_fence)
      return {is_write ? AccessKind::Write : AccessKind::Read};
    return is_write ? writing : reading;
  }
  /// Makes a load the first guess of a compare-and-swap loop, for which a stale value will do.
  void treat_as_guess() { reading = {AccessKind::AtomicRead, Scope::Device}; }
  void treat_as_split_update() { writing.kind = AccessKind::SplitUpdate; }
};

/// How an arrival, a wait or a copy touches an mbarrier. Its scope is left out, since CUTLASS
/// arrives at another block's with `.cta`.
constexpr Manner kOnMbarrier{AccessKind::AtomicWrite, Scope::Cluster, Proxy::Either};

constexpr Manner kOnTensorMap{AccessKind::Read, Scope::None, Proxy::Map};

/// Where a TMA load with `.cta_group::2` reports: of the pair that has the destination, to the
/// block with the parity of the one that its mbarrier's address names.
constexpr u32 in_pair_of(u32 destination, u32 named) { return (destination & ~1U) | (named & 1); }

MemoryEffects memory_effects_of(const ir::Instruction& instruction);

}  // namespace ptxgen::validator
