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
    case Queue::Copies: return "cp.async.commit_group and cp.async.wait_group";
    case Queue::BulkReads:
      return fmt::format("cp.async.bulk.commit_group and cp.async.bulk.wait_group{}",
                         is_of_destination ? ", without .read," : ".read");
    default: return "a wait on its mbarrier";
  }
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

}  // namespace ptxgen::validator
