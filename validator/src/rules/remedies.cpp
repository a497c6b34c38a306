#include "rules/remedies.hpp"

#include <fmt/format.h>

#include "rules/names.hpp"

namespace ptxgen::validator {

using Lack = Conflict::Lack;

std::string_view rule_for(Lack lack, Space space) {
  switch (lack) {
    case Lack::Wait: return rule::kMissingAsyncWait;
    case Lack::ProxyFence:
    case Lack::FenceAtArrival: return rule::kMissingProxyFence;
    case Lack::GridWait: return rule::kMissingGridWait;
    case Lack::Writer: return rule::kUninitializedMemory;
    default: return space == Space::Shared ? rule::kMissingBarrier : rule::kGlobalRace;
  }
}

std::string wait_for(const ir::Instruction& work, bool is_of_destination) {
  switch (memory_effects_of(work).reads_in) {
    case Queue::Mmas: return "wgmma.commit_group and wgmma.wait_group";
    case Queue::TensorOps: return "tcgen05.commit and a wait on its mbarrier";
    case Queue::TensorLoads: return "tcgen05.wait::ld";
    case Queue::TensorStores: return "tcgen05.wait::st";
    case Queue::Copies: return "cp.async.commit_group and cp.async.wait_group";
    case Queue::BulkReads:
      return fmt::format("cp.async.bulk.commit_group and cp.async.bulk.wait_group{}",
                         is_of_destination ? ", without .read," : ".read");
    default: return "a wait on its mbarrier";
  }
}

std::string_view mma_name(const ir::Instruction& instruction) {
  return instruction.op() == isa::Op::Wgmma ? "wgmma" : isa::name_of(instruction.op());
}

std::string remedy_for(const Conflict& conflict, Space space, const ir::Instruction& earlier) {
  const bool is_across_clusters = conflict.earlier.cluster != conflict.later.cluster;
  const bool is_after_a_write = writes(conflict.earlier.manner.kind);
  const char* scope = is_across_clusters ? ".gpu" : ".cluster";
  switch (conflict.lack) {
    case Lack::Order:
      if (!is_across_clusters) return "put a barrier (bar.sync, __syncthreads) between the two";
      return "make both atomic, or order them by a flag: st.release.gpu after the first, and "
             "ld.acquire.gpu of that same flag before the second";
    case Lack::Acquire:
      return "the first is released, but not acquired: give the wait or the flag's read .acquire "
             "and a scope that reaches the other thread, or put such a fence (__threadfence) "
             "after it";
    case Lack::Scope:
      return fmt::format("atomic accesses from two blocks both need a scope of {} or wider", scope);
    case Lack::Atomicity:
      return "a load and a store lose updates even if they are volatile: use atom or red "
             "(atomicAdd)";
    case Lack::Wait:
      return fmt::format("put {} between the two", wait_for(earlier, is_after_a_write));
    case Lack::ProxyFence:
      if (conflict.later.manner.proxy == Proxy::Map) {
        return "put fence.proxy.tensormap::generic.release after the store, and its .acquire "
               "before "
               "the copy";
      }
      return fmt::format("put fence.proxy.async{} after the {}, and before the {}",
                         space == Space::Shared ? "" : ".global",
                         is_after_a_write ? "store" : "load",
                         is_across_clusters ? "release" : "barrier");
    case Lack::FenceAtArrival:
      return "PTX asks for fence.proxy.async after the load and before the mbarrier.arrive, though "
             "CUTLASS goes without";
    case Lack::GridWait:
      return "put griddepcontrol.wait (cudaGridDependencySynchronize) before this access";
    case Lack::Coherence:
      return "use an ordinary load: drop .nc, __ldg, or const with __restrict__";
    case Lack::Writer: break;
  }
  return space == Space::Shared
             ? "write it first; if another thread is to, a barrier must stand between the two"
             : "fill the buffer first, or leave that value unused";
}

const char* peril_of(const Guests::Visit& visit) {
  return visit.is_early ? "not have started" : "have exited";
}

const char* remedy_for(const Guests::Visit& visit) {
  return visit.is_early ? "put a cluster barrier before the first access to another block"
                        : "end the kernel with a cluster barrier, or have each block wait for the "
                          "last arrivals";
}

HazardWords words_for(const MmaRegisters::Hazard& hazard, u32 site, std::string_view name) {
  using enum MmaRegisters::Hazard::Kind;
  if (hazard.kind == Unfenced) {
    return {rule::kMissingWgmmaFence,
            fmt::format("wgmma uses {}, with no wgmma.fence since {}", name,
                        hazard.site == site ? "the kernel began" : "that was last accessed"),
            "it is accessed here", "put wgmma.fence just before the wgmma"};
  }
  return {rule::kMissingAsyncWait,
          fmt::format("{} is {} while wgmma may still be {} it", name,
                      hazard.kind == ReadsAccumulator ? "read" : "overwritten",
                      hazard.kind == WritesOperand ? "reading" : "writing"),
          "the wgmma is here", "put wgmma.commit_group and wgmma.wait_group between the two"};
}

HazardWords words_for(const TensorMemory::Misuse& misuse, const ir::Instruction& own,
                      const ir::Instruction& other) {
  using enum TensorMemory::Misuse::Kind;
  constexpr std::string_view kAllocation = rule::kTensorMemoryAllocation;
  const std::string_view name = isa::name_of(own.op());
  const std::string_view earlier = isa::name_of(other.op());
  const std::string range = fmt::format("{} to {}", misuse.first, misuse.end - 1);
  const std::string use =
      fmt::format("{} {} columns {} of tensor memory", name,
                  own.op() == isa::Op::Tcgen05Dealloc ? "frees" : "uses", range);
  switch (misuse.kind) {
    case NoPeer:
      return {kAllocation,
              fmt::format("{} is for a pair of blocks, and this one has no peer", name),
              {},
              "launch clusters of an even number of blocks, or use .cta_group::1"};
    case Count:
      return {kAllocation,
              fmt::format("{} is given {} columns", name, misuse.end),
              {},
              "make it 32, 64, 128, 256 or 512"};
    case Relinquished:
      return {kAllocation, "tcgen05.alloc comes after the block has relinquished its permit",
              "it does so here", "put tcgen05.relinquish_alloc_permit after the last allocation"};
    case Exhausted:
      return {kAllocation,
              fmt::format("tcgen05.alloc asks for {} columns, and its block holds too many of the "
                          "512 already",
                          misuse.end),
              "some are allocated here", "free those first, or allocate fewer"};
    case Mismatched:
      return {kAllocation, fmt::format("this {} is not the same as its peer's {}", name, earlier),
              "that is here", "have both blocks of a pair allocate and free the same columns"};
    case Late:
      return {kAllocation,
              fmt::format("this {} comes only after its peer's, which may be waiting for it", name),
              "that is here", "put both on the same side of any barrier between the two blocks"};
    case Unallocated:
      return {kAllocation,
              use + (misuse.other ? ", which have been freed" : ", which are not all allocated"),
              "they are freed here",
              misuse.other ? "put a barrier between the last use and tcgen05.dealloc"
                           : "keep within the columns that tcgen05.alloc gave, and use them only "
                             "after a barrier that follows it"};
    case Leak:
      return {kAllocation,
              fmt::format("the block exits with this tensor memory still allocated, from column {}",
                          misuse.first),
              {},
              "free all of it with tcgen05.dealloc, on every path to the exit"};
    case Unmatched:
      return {kAllocation,
              fmt::format("only one block of the pair executes this {}", name),
              {},
              "with .cta_group::2, have one warp of each block execute it"};
    case ForeignLanes:
      return {
          rule::kTensorMemoryLanes,
          fmt::format("{} names lanes {} of tensor memory, which are another warp's", name, range),
          {},
          "add (32 * (warp % 4)) << 16 to the address: a warp reaches only those 32 lanes"};
    case Unwritten:
      return {rule::kUninitializedMemory,
              fmt::format("tcgen05.mma adds to columns {} of tensor memory, which nothing has "
                          "written yet",
                          range),
              {},
              "make enable-input-d false for the first MMA"};
    case NoWait:
      return {rule::kMissingAsyncWait,
              fmt::format("{} while {} may still be using them", use, earlier),
              fmt::format("the {} is here", earlier),
              fmt::format("put {} between the two", wait_for(other, false))};
    case NoBarrier: break;
  }
  return {rule::kMissingBarrier, fmt::format("{}, and races with another warp's {}", use, earlier),
          fmt::format("the {} is here", earlier),
          "put a barrier or an mbarrier between that warp's wait and this"};
}

}  // namespace ptxgen::validator
