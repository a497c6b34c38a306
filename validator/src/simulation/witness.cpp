// How each kind of trouble is put into words: where, who, on which launch, and the remedy.
#include <cxxabi.h>
#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "isa/specials.hpp"
#include "simulation/machine.hpp"

namespace ptxgen::validator {
namespace {

using isa::Op;

constexpr const char* kReconverge =
    "move the barrier out of the branch or loop, or make its condition the same for the whole "
    "block";

std::string text_of(Dim3 extent, std::string_view separator, Dim3 shape) {
  if (shape.z != 1) return fmt::format("{1}{0}{2}{0}{3}", separator, extent.x, extent.y, extent.z);
  if (shape.y != 1) return fmt::format("{1}{0}{2}", separator, extent.x, extent.y);
  return fmt::to_string(extent.x);
}

/// A variable as its CUDA source calls it: `_ZZ4scanE4sums` is `sums`.
std::string name_of(const ir::Variable& variable) {
  if (!variable.name.starts_with("_Z")) return variable.name;
  const std::unique_ptr<char, void (*)(void*)> whole(
      abi::__cxa_demangle(variable.name.c_str(), nullptr, nullptr, nullptr), std::free);
  if (!whole) return variable.name;
  const std::string_view name = whole.get();
  return std::string(name.substr(name.rfind(':') + 1));
}

std::string_view noun_for(AccessKind kind) {
  return is_atomic(kind) ? "atomic" : writes(kind) ? "write" : "read";
}

std::string_view verb_for(AccessKind kind) {
  return is_atomic(kind) ? "atomically accesses" : writes(kind) ? "writes" : "reads";
}

}  // namespace

std::string Machine::name_thread(u32 thread) const {
  const Dim3 block = setting_.shape.block;
  const u32 per_block = warps_per_block_ * kWarpLanes;
  const std::string index = text_of(isa::coordinates_of(thread % per_block, block), ",", block);
  std::string name =
      fmt::format(fmt::runtime(block.volume() == block.x ? "thread {}" : "thread ({})"), index);
  if (blocks_.size() > 1) name += fmt::format(" of block {}", thread / per_block);
  return name;
}

std::string Machine::name_place(u32 offset) const {
  const u32 within = offset % kBlockStride;
  const u32 object = object_at(within);
  std::string name = object == kNone
                         ? fmt::format("shared offset {}", within)
                         : fmt::format("{}+{}", name_of(*facts_.program.objects[object].variable),
                                       within - facts_.program.objects[object].offset);
  if (blocks_.size() > 1) name += fmt::format(" in block {}", offset / kBlockStride);
  return name;
}

Suspicion* Machine::suspect(std::string_view rule, u32 pc, u32 other_pc, Taint taint) {
  // The verdict compares each with all others.
  constexpr u32 kMostOfARule = 1000;
  if (!suspected_.emplace(rule, std::min(pc, other_pc), std::max(pc, other_pc)).second ||
      ++suspected_of_[rule] > kMostOfARule)
    return nullptr;
  return &outcome_.suspicions.emplace_back(
      Suspicion{{rule, Severity::Error, origin_of(pc), {}}, pc, other_pc, kNone, taint});
}

void Machine::conclude(Suspicion& suspicion, std::string remedy) const {
  const Shape& shape = setting_.shape;
  std::string launch =
      fmt::format("seen in a block of {} threads", text_of(shape.block, "x", shape.block));
  if (inputs_.block_index() != 0) launch += fmt::format(" at index {}", inputs_.block_index());
  if (const std::string parameters = inputs_.describe_parameters(); !parameters.empty())
    launch += fmt::format(", with {}", parameters);
  if ((suspicion.taint & kData) != 0)
    launch += ", for some values of the data that the address depends on";
  suspicion.draft.notes.push_back({std::move(launch)});
  suspicion.draft.notes.push_back({std::move(remedy)});
}

void Machine::note(std::string_view rule, u32 pc, std::string message) {
  if (Suspicion* suspicion = suspect(rule, pc))
    suspicion->draft = {rule, Severity::Note, origin_of(pc), std::move(message)};
}

void Machine::report_conflict(const Conflict& conflict, Taint taint, Suspicion::Cause cause) {
  using Lack = Conflict::Lack;
  const auto& [lack, earlier, later, place, bytes, ordered_until] = conflict;
  const auto offset = static_cast<u32>(place);
  const AccessKind first_kind = earlier.manner.kind;
  const AccessKind second_kind = later.manner.kind;
  Suspicion* suspicion = suspect(rule_for(lack, Space::Shared), later.site, earlier.site, taint);
  if (suspicion == nullptr) return;
  suspicion->cause = cause;
  suspicion->object = object_at(offset % kBlockStride);
  suspicion->involves_a_store = first_kind == AccessKind::Write || second_kind == AccessKind::Write;
  Draft& draft = suspicion->draft;
  if ((taint & kData) != 0) draft.severity = Severity::Warning;
  if (lack == Lack::FenceAtArrival) draft.severity = Severity::Note;
  const Step& first = steps_[earlier.site];
  const bool is_built = origin_of(later.site).site.file != nullptr;
  const bool is_one_warp = earlier.thread / kWarpLanes == later.thread / kWarpLanes;
  std::string remedy = remedy_for(conflict, Space::Shared, *first.instruction);
  if (lack == Lack::Wait) {
    draft.message =
        fmt::format("shared {} comes before the wait for {}, which {} the same memory",
                    noun_for(second_kind), isa::name_of(first.op()), verb_for(first_kind));
  } else if (lack == Lack::ProxyFence || lack == Lack::FenceAtArrival) {
    draft.message = fmt::format(
        "{} may {} an earlier {}, since no fence.proxy.async stands between them",
        later.manner.proxy == Proxy::Mma ? mma_name(*steps_[later.site].instruction) : "bulk copy",
        writes(second_kind) ? "overtake" : "not see", writes(first_kind) ? "store" : "load");
  } else {
    draft.message = fmt::format("shared {} races with another thread's {}", noun_for(second_kind),
                                noun_for(first_kind));
  }
  if (lack == Lack::Order) {
    if (is_built) remedy = "call k.barrier() between the two";
    if (is_one_warp && !is_built)
      remedy += "; if each warp keeps to its own data, bar.warp.sync will do";
    if (earlier.site == later.site && first_kind == AccessKind::Write)
      remedy = "give each thread its own place, or let only one store, or use an atomic";
    if (cause == Suspicion::Cause::RepeatedKey)
      remedy =
          "threads with the same key lose updates: use an atomic (red.shared, atomicAdd), or give "
          "each thread its own bins";
  }
  draft.notes.push_back(
      {fmt::format("{} {} {}, which {} {}", name_thread(earlier.thread), verb_for(first_kind),
                   name_place(offset), name_thread(later.thread), verb_for(second_kind)),
       origin_of(earlier.site)});
  conclude(*suspicion, std::move(remedy));
}

void Machine::report_stray(u32 pc, u32 thread, u32 object, s64 offset, u32 bytes) {
  Suspicion* suspicion = suspect(rule::kSharedOutOfBounds, pc);
  if (suspicion == nullptr) return;
  suspicion->object = object;
  const auto [first, last] = bounds_of(object);
  const ir::Variable* array = object != kNone ? facts_.program.objects[object].variable : nullptr;
  suspicion->draft.message = fmt::format(
      "{} accesses {} bytes at offset {} of {}, which has {}", name_thread(thread), bytes, offset,
      array != nullptr ? name_of(*array) : "shared memory", last - first);
  if (array != nullptr) suspicion->draft.notes.push_back({"it is declared here", array->origin});
  conclude(*suspicion, "guard the access, or enlarge the array");
}

void Machine::report_misalignment(u32 pc, u32 thread, u64 excess, u32 alignment, Taint taint) {
  Suspicion* suspicion = suspect(rule::kMisalignedAccess, pc, kNone, taint);
  if (suspicion == nullptr) return;
  suspicion->draft.message =
      fmt::format("this access must be aligned to {} bytes, and that of {} is {} past", alignment,
                  name_thread(thread), excess);
  conclude(
      *suspicion,
      fmt::format("make strides and offsets multiples of {}, or use narrower accesses", alignment));
}

Suspicion* Machine::suspect_divergence(Sighting waiter, Sighting other,
                                       std::string_view what_other_does) {
  Suspicion* suspicion = suspect(rule::kDivergentBarrier, waiter.step, other.step);
  if (suspicion == nullptr) return nullptr;
  suspicion->draft.message =
      fmt::format("only part of the block reaches this barrier: {} does, and {} does not",
                  name_thread(waiter.thread), name_thread(other.thread));
  suspicion->draft.notes.push_back(
      {fmt::format("{} {}", name_thread(other.thread), what_other_does), origin_of(other.step)});
  return suspicion;
}

Suspicion* Machine::suspect_skip(const Skip& skip) {
  Suspicion* suspicion = suspect_divergence(
      skip.waiter, skip.skipper,
      skip.is_by_own_data ? "turns away here, for some values of data that it loaded for itself"
                          : "goes round it, and carries on here");
  if (suspicion != nullptr) suspicion->draft.severity = Severity::Warning;
  return suspicion;
}

void Machine::report_divergence(Sighting waiter, Sighting other) {
  // Of two barriers, the one that comes first is the one that some threads went round.
  if (other.step < waiter.step) std::swap(waiter, other);
  Suspicion* suspicion = suspect_divergence(waiter, other, "waits here instead");
  if (suspicion == nullptr) return;
  // From here on the barriers pair up wrongly, and all else that goes wrong would only follow.
  end(Outcome::End::Deadlocked, waiter.step);
  conclude(*suspicion, kReconverge);
}

void Machine::report_skip(const Skip& skip) {
  Suspicion* suspicion = suspect_skip(skip);
  if (suspicion == nullptr) return;
  end(Outcome::End::Deadlocked, skip.waiter.step);
  conclude(*suspicion, kReconverge);
}

void Machine::report_missed_store(const Skip& skip, Sighting reader, u32 offset) {
  Suspicion* suspicion = suspect_skip(skip);
  if (suspicion == nullptr) return;
  suspicion->cause = Suspicion::Cause::MissedStore;
  suspicion->draft.notes.push_back({fmt::format("{} then reads {}, which is unwritten or stale",
                                                name_thread(reader.thread), name_place(offset)),
                                    origin_of(reader.step)});
  conclude(*suspicion,
           "have every thread store a value and reach the barrier, and guard only the rest");
}

void Machine::report_words(const HazardWords& words, u32 pc, u32 other_pc, Taint taint) {
  Suspicion* suspicion = suspect(words.rule, pc, other_pc, taint);
  if (suspicion == nullptr) return;
  suspicion->draft.message = words.message;
  if (other_pc != pc) suspicion->draft.notes.push_back({words.note, origin_of(other_pc)});
  conclude(*suspicion, words.remedy);
}

void Machine::report_bytes(const Unsized& copy, const std::string& message) {
  end(Outcome::End::Deadlocked, copy.step);
  outcome_.stuck_steps.push_back(copy.step);
  Suspicion* suspicion = suspect(rule::kBarrierDeadlock, copy.step);
  if (suspicion == nullptr) return;
  suspicion->draft.message = message;
  conclude(*suspicion, "have mbarrier.arrive.expect_tx announce the whole box of each copy");
}

void Machine::warn(std::string_view rule, u32 pc, std::string message, std::string remedy) {
  Suspicion* suspicion = suspect(rule, pc);
  if (suspicion == nullptr) return;
  suspicion->draft = {rule, Severity::Warning, origin_of(pc), std::move(message)};
  conclude(*suspicion, std::move(remedy));
}

void Machine::report_late_visit(const Guests::Visit& visit) {
  const std::string who = name_thread(visit.thread);
  if (visit.host != warps_[visit.thread / kWarpLanes].rank) {
    return warn(rule::kMissingBarrier, visit.site,
                fmt::format("{} touches the shared memory of block {}, which may {}", who,
                            visit.host, peril_of(visit)),
                remedy_for(visit));
  }
  warn(rule::kMissingAsyncWait, visit.site,
       fmt::format("{} exits while this copy may still be using the block's shared memory", who),
       fmt::format("put {} before the exit", wait_for(*steps_[visit.site].instruction, false)));
}

void Machine::report_second_arrival(Sighting arrival, u32 barrier) {
  warn(rule::kBarrierDeadlock, arrival.step,
       fmt::format("{} arrives at barrier {} again before it has opened, which upsets its count",
                   name_thread(arrival.thread), barrier),
       "have the warp wait for those who take the barrier before it arrives again");
}

void Machine::report_loose_pairing(Sighting arrival, Sighting earlier, u32 barrier) {
  warn(rule::kDivergentBarrier, arrival.step,
       fmt::format("more warps use barrier {} at once than it counts: {} may take the place of {}",
                   barrier, name_thread(arrival.thread), name_thread(earlier.thread)),
       "count every thread that comes to it, or give each group a barrier of its own");
}

std::string Machine::describe_wait(Warp& warp, const Path& path) {
  const Step& step = steps_[path.pc];
  if (path.state == Path::State::AwaitsWarp) return "other lanes of its warp";
  if (path.state == Path::State::AwaitsBarrier) {
    const Barriers& barriers = blocks_[warp.rank].barriers;
    return fmt::format("barrier {}, which has {} of its {} warps", path.barrier,
                       barriers.arrived_warps(path.barrier), barriers.expected_warps(path.barrier));
  }
  if (step.op() == Op::WgmmaWait) return "the other warps of its warpgroup";
  if (step.op() == Op::BarrierClusterWait)
    return fmt::format("the cluster's barrier, which lacks {} threads",
                       cluster_barrier_.missing_threads());
  if (step.op() == Op::Setmaxnreg) {
    return fmt::format(
        "{} registers, which the block cannot spare: its {} threads began with {} each",
        get(warp, step.in[0], 0), setting_.shape.block.volume(), registers_at_launch());
  }
  const std::string name = fmt::format("the mbarrier at {}", name_place(warp.polled_offset));
  const MbarrierState* state = mbarrier_at(warp.polled_offset);
  if (state == nullptr) return name + ", which is never initialised";
  const s64 arrivals = state->object.pending_arrivals();
  const s64 bytes = state->copies.empty() ? state->object.pending_bytes() : 0;
  if (arrivals < 0) return fmt::format("{}, which has had {} arrivals too many", name, -arrivals);
  if (arrivals > 0)
    return fmt::format("{}, whose phase {} lacks {} of its {} arrivals", name,
                       state->object.phase(), arrivals, state->object.count());
  return fmt::format("{}, which expects {} bytes {} than are copied", name, std::abs(bytes),
                     bytes > 0 ? "more" : "fewer");
}

void Machine::report_deadlock() {
  struct Waiter {
    int innocence;  ///< those who wait for the whole block are seldom the cause
    u32 step;
    Warp* warp;
    const Path* path;
  };
  std::vector<Waiter> waiters;
  for (Warp& warp : warps_) {
    for (const Path& path : warp.paths) {
      const Step& step = steps_[path.pc];
      const bool polls = path.state == Path::State::Paused && warp.polled_step != kNone &&
                         path.pc == setting_.slice.next[warp.polled_step + 1];
      const MbarrierState* mbarrier = polls ? mbarrier_at(warp.polled_offset) : nullptr;
      const bool is_untouched =
          mbarrier != nullptr && mbarrier->object.pending_arrivals() == mbarrier->object.count();
      const int innocence = polls                                          ? (is_untouched ? 2 : 1)
                            : step.op() == Op::Setmaxnreg                  ? 0
                            : step.operand(isa::Purpose::Count) != nullptr ? 3
                            : path.state == Path::State::AwaitsWarp        ? 4
                                                                           : 5;
      const u32 at = polls ? warp.polled_step : path.pc;
      if (path.state != Path::State::Paused) outcome_.activity[at].total -= count_lanes(path.lanes);
      if (std::none_of(waiters.begin(), waiters.end(),
                       [at](const Waiter& each) { return each.step == at; }))
        waiters.push_back({innocence, at, &warp, &path});
    }
  }
  std::stable_sort(waiters.begin(), waiters.end(),
                   [](const Waiter& a, const Waiter& b) { return a.innocence < b.innocence; });
  const auto describe = [&](const Waiter& waiter, std::string_view how) {
    return fmt::format(
        "{} waits {} for {}",
        name_thread(Lanes{waiter.warp->index}.thread(lowest_lane(waiter.path->lanes))), how,
        describe_wait(*waiter.warp, *waiter.path));
  };
  const Waiter& cause = waiters.front();
  end(Outcome::End::Deadlocked, cause.step);
  const bool lacks_registers = cause.innocence == 0;
  const bool diverges =
      cause.innocence >= 4 && steps_[cause.step].operand(isa::Purpose::BarrierId) != nullptr;
  Suspicion* suspicion = suspect(lacks_registers ? rule::kRegisterBudget
                                 : diverges      ? rule::kDivergentBarrier
                                                 : rule::kBarrierDeadlock,
                                 cause.step);
  if (suspicion == nullptr) return;
  suspicion->draft.message = describe(cause, "for ever");
  for (const Waiter& waiter : waiters) outcome_.stuck_steps.push_back(waiter.step);
  constexpr std::size_t kMostWaiters = 4;
  for (std::size_t i = 1; i < std::min(waiters.size(), kMostWaiters); ++i)
    suspicion->draft.notes.push_back({describe(waiters[i], "here"), origin_of(waiters[i].step)});
  const auto fork = std::find_if(own_forks_.begin(), own_forks_.end(), [&](u32 step) {
    return step == cause.step || facts_.flow.reaches(step, cause.step);
  });
  if (fork != own_forks_.end() && steps_[cause.step].is_barrier()) {
    suspicion->cause = Suspicion::Cause::OwnData;
    suspicion->draft.notes.push_back(
        {fmt::format("each thread decides here whether to come, by data that it loaded for itself"),
         origin_of(*fork)});
    return conclude(*suspicion, kReconverge);
  }
  conclude(*suspicion,
           lacks_registers
               ? "lower the counts, so that over all warps they add up to no more than at launch"
               : "make the count, the bytes and the phase agree with those who arrive");
}

}  // namespace ptxgen::validator
