// The part of the sanitizer that puts a race into words.
#include <fmt/format.h>

#include "cpu/inspect/sanitizer.hpp"

namespace ptxgen::cpu {
namespace {

using Kind = validator::Access::Kind;
using Lack = validator::Conflict::Lack;

const char* verb_for(Kind kind) {
  return kind == Kind::AtomicUpdate ? "updates" : writes(kind) ? "writes" : "reads";
}

constexpr const char* kWaitRemedy = "wait for that work before touching its memory";

}  // namespace

std::string Sanitizer::name_of(u32 thread, u64 cluster, const Group& group) const {
  const backend::PackedLaunch& launch = job_.launch;
  const u32 per_block = job_.block_warps() * kWarpLanes;
  const Dim3 block =
      isa::block_in(isa::coordinates_of(cluster, isa::clusters_in(launch.grid, launch.cluster)),
                    launch.cluster, thread / per_block);
  return fmt::format("thread {}{}", text_of(isa::coordinates_of(thread % per_block, launch.block)),
                     block == group.block().placement.block ? "" : " of block " + text_of(block));
}

std::string Sanitizer::name_shared_place(u32 offset) const {
  for (const auto& [variable, start] : job_.code.arrays) {
    if (offset - start < variable->bytes())
      return fmt::format("byte {} of '{}'", offset - start, variable->name);
  }
  const u64 dynamic = job_.code.static_shared_bytes;
  return offset >= dynamic ? fmt::format("byte {} of dynamic shared memory", offset - dynamic)
                           : fmt::format("byte {} of shared memory", offset);
}

std::string Sanitizer::name_global_place(const std::byte* place) const {
  const Region region =
      Heap::View(job_.heap, true).find(reinterpret_cast<u64>(place), 1, Access::Read);
  return fmt::format("byte {} of a buffer of {} bytes", place - region.host, region.bytes);
}

void Sanitizer::report(const validator::Conflict& conflict, const Block& block,
                       const Group& group) const {
  const auto& [lack, earlier, later, offset] = conflict;
  const std::string other = name_of(earlier.thread, cluster_, group);
  const std::string access =
      fmt::format("it {} {}{}", verb_for(later.kind), name_shared_place(offset),
                  &block == &group.block() ? "" : " in block " + text_of(block.placement.block));
  const Fault::Note there{fmt::format("{} {} it here", other, verb_for(earlier.kind)),
                          &job_.code.steps[earlier.site]};
  const Fault fault =
      lack == Lack::Wait ? Fault{rule::kMissingAsyncWait,
                                 fmt::format("{} while asynchronous work still {} it", access,
                                             verb_for(earlier.kind)),
                                 {there, {kWaitRemedy}}}
      : lack == Lack::ProxyFence
          ? Fault{rule::kMissingProxyFence,
                  access + ", where a bulk copy may not yet see an ordinary store",
                  {there, {"put fence.proxy.async after the store, and before the barrier"}}}
          : Fault{rule::kMissingBarrier,
                  fmt::format("{}, and races with {}", access, other),
                  {there, {"a barrier must stand between the two"}}};
  group.fault(job_.code.steps[later.site], later.thread % kWarpLanes, fault);
}

void Sanitizer::report(const GlobalShadow::Conflict& conflict, const GlobalShadow::Access& access,
                       const Group& group) const {
  const std::string other = name_of(conflict.earlier.thread, conflict.earlier_cluster, group);
  const char* remedy = conflict.lacks_wait ? kWaitRemedy
                       : conflict.earlier_cluster == cluster_
                           ? "a barrier must stand between the two"
                           : "make both atomic, or order them by a fence and a flag";
  group.fault(job_.code.steps[access.site], conflict.lane,
              {conflict.lacks_wait ? rule::kMissingAsyncWait : rule::kGlobalRace,
               fmt::format("it {} {}, and races with {}", verb_for(access.kind),
                           name_global_place(conflict.place), other),
               {{fmt::format("{} {} it here", other, verb_for(conflict.earlier.kind)),
                 &job_.code.steps[conflict.earlier.site]},
                {remedy}}});
}

}  // namespace ptxgen::cpu
