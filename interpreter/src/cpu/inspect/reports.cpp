#include "cpu/inspect/reports.hpp"

#include <fmt/format.h>

#include "rules/remedies.hpp"

namespace ptxgen::cpu {
namespace {

using validator::AccessKind;
using Lack = validator::Conflict::Lack;

const char* verb_for(const validator::Conflict::Party& party) {
  const AccessKind kind = party.manner.kind;
  return kind >= AccessKind::AtomicUpdate ? "updates" : writes(kind) ? "writes" : "reads";
}

/// What follows "it reads such a byte".
std::string trouble_of(const validator::Conflict& conflict, const std::string& other,
                       const ir::Instruction& later) {
  switch (conflict.lack) {
    case Lack::Writer: return ", which nothing has written yet";
    case Lack::Wait:
      return fmt::format(" while asynchronous work still {} it", verb_for(conflict.earlier));
    case Lack::ProxyFence:
      return fmt::format(", where {} may {} an ordinary {}",
                         conflict.later.manner.proxy == validator::Proxy::Mma
                             ? validator::mma_name(later)
                             : "a bulk copy",
                         writes(conflict.later.manner.kind) ? "overtake" : "not yet see",
                         writes(conflict.earlier.manner.kind) ? "store" : "load");
    case Lack::Coherence: return " through the read-only cache, though this launch has written it";
    case Lack::GridWait: return " before griddepcontrol.wait, and races with " + other;
    default: return ", and races with " + other;
  }
}

}  // namespace

Dim3 Reporter::block_of(u32 cluster, u32 rank) const {
  const History::Launch& launch = history_.launch_of(cluster);
  const Dim3 clusters = isa::clusters_in(launch.grid, launch.cluster);
  return isa::block_in(isa::coordinates_of(cluster - launch.first_cluster, clusters),
                       launch.cluster, rank);
}

Reporter::Position Reporter::position_of(u32 cluster, u32 thread) const {
  const Dim3 block = history_.launch_of(cluster).block;
  const u32 per_block = round_up(static_cast<u32>(block.volume()), kWarpLanes);
  return {block_of(cluster, thread / per_block), isa::coordinates_of(thread % per_block, block)};
}

std::string Reporter::name_of(u32 cluster, u32 thread, Dim3 home) const {
  const History::Launch& launch = history_.launch_of(cluster);
  const bool is_earlier = &launch != &history_.current();
  const Position position = position_of(cluster, thread);
  std::string name = "thread " + text_of(position.thread);
  if (is_earlier || position.block != home) name += " of block " + text_of(position.block);
  if (is_earlier) name += " of the earlier kernel " + launch.entry;
  return name;
}

std::string Reporter::name_place(const Suspicion& suspicion, Dim3 home) const {
  const u64 place = suspicion.conflict.place;
  if (!suspicion.host) {
    const Region region = Heap::View(job_.heap, true).find(place, 1, Access::Read);
    return fmt::format("byte {} of a buffer of {} bytes", place - region.address, region.bytes);
  }
  const Dim3 host = block_of(suspicion.conflict.later.cluster, *suspicion.host);
  const std::string where = host == home ? "" : " in block " + text_of(host);
  for (const auto& [variable, start] : job_.code.arrays) {
    if (place - start < variable->bytes())
      return fmt::format("byte {} of '{}'{}", place - start, variable->name, where);
  }
  const u64 dynamic = job_.code.static_shared_bytes;
  return place >= dynamic
             ? fmt::format("byte {} of dynamic shared memory{}", place - dynamic, where)
             : fmt::format("byte {} of shared memory{}", place, where);
}

void Reporter::report(const Suspicion& suspicion, const Doubts::Use* use) const {
  const validator::Conflict& conflict = suspicion.conflict;
  const Lack lack = conflict.lack;
  const validator::Conflict::Party& earlier = conflict.earlier;
  const validator::Conflict::Party& later = conflict.later;
  const Space space = suspicion.host ? Space::Shared : Space::Global;
  const Position position = position_of(later.cluster, later.thread);
  const Step& step = job_.code.steps[later.site];

  Fault fault{validator::rule_for(lack, space), {}};
  const ir::Instruction* first = step.instruction;
  std::string other;
  if (lack != Lack::Writer) {
    const History::Launch& launch = history_.launch_of(earlier.cluster);
    first = launch.sites[earlier.site];
    other = name_of(earlier.cluster, earlier.thread, position.block);
    fault.notes.push_back({.message = fmt::format("{} {} it here", other, verb_for(earlier)),
                           .location = locate(launch.module, *first)});
  }
  fault.reason = fmt::format("it {} {}{}", verb_for(later), name_place(suspicion, position.block),
                             trouble_of(conflict, other, *step.instruction));
  if (use != nullptr)
    fault.notes.push_back({fmt::format("the value that was read {} here", use->how), use->step});
  fault.notes.push_back({validator::remedy_for(conflict, space, *first)});
  raise(fault, job_.module, step, position.block, position.thread);
}

void Reporter::report(const validator::Guests::Visit& visit, u32 cluster) const {
  const Step& step = job_.code.steps[visit.site];
  const Position position = position_of(cluster, visit.thread);
  const Dim3 host = block_of(cluster, visit.host);
  const Fault fault =
      host == position.block
          ? Fault{rule::kMissingAsyncWait,
                  "its block exits while this copy may still be using its shared memory",
                  {{fmt::format("put {} before the exit",
                                validator::wait_for(*step.instruction, false))}}}
          : Fault{rule::kUseAfterFree,
                  fmt::format("it touches the shared memory of block {}, which may {}",
                              text_of(host), validator::peril_of(visit)),
                  {{validator::remedy_for(visit)}}};
  raise(fault, job_.module, step, position.block, position.thread);
}

void Reporter::report(const validator::MmaRegisters::Hazard& hazard, const Step& step,
                      const Group& group, unsigned lane) const {
  const std::vector<Step>& steps = job_.code.steps;
  const validator::HazardWords words = validator::words_for(
      hazard, static_cast<u32>(&step - steps.data()), job_.code.mma_registers[hazard.reg]);
  Fault fault{words.rule, words.message};
  if (&steps[hazard.site] != &step) fault.notes.push_back({words.note, &steps[hazard.site]});
  fault.notes.push_back({words.remedy});
  group.fault(step, lane, fault);
}

}  // namespace ptxgen::cpu
