#include "cpu/inspect/sanitizer.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "rules/remedies.hpp"

namespace ptxgen::cpu {
namespace {

using isa::Mod;
using isa::Op;
using validator::AccessKind;
using validator::Conflict;
using validator::Deed;
using validator::EachLane;
using validator::Lanes;
using validator::Manner;

constexpr std::array kOptionalRules{rule::kUninitializedMemory, rule::kMissingBarrier,
                                    rule::kGlobalRace,          rule::kMissingAsyncWait,
                                    rule::kMissingProxyFence,   rule::kMissingWgmmaFence,
                                    rule::kMissingGridWait,     rule::kTensorMemoryLanes};

bool is_aligned_barrier(const Step& step) {
  return step.operation.op == Op::Bar || step.has(Mod::Aligned);
}

bool is_bulk_load(const Step& step) {
  const Op op = step.operation.op;
  return (op == Op::CpAsyncBulk || op == Op::CpAsyncBulkTensor) && !step.has(Mod::BulkGroup);
}

/// A loop over lanes that vectorises for a whole warp.
template <class Visit>
void visit_lanes(u32 mask, const Visit& visit) {
  if (mask == validator::kAllLanes) {
    for (u32 lane = 0; lane < kWarpLanes; ++lane) visit(lane);
  } else {
    for (const u32 lane : EachLane{mask}) visit(lane);
  }
}

/// Stores each lane's value, and returns the lanes that found it there already.
u32 store_early(const Touch& touch, const std::byte* values) {
  u32 unchanged = 0;
  const auto store_each = [&](auto bytes) {
    for (const u32 lane : EachLane{touch.lanes.warp(0)}) {
      const std::byte* value = values + std::size_t{lane} * bytes;
      unchanged |= u32{std::memcmp(touch.pointers[lane], value, bytes) == 0} << lane;
      std::memcpy(touch.pointers[lane], value, bytes);
    }
  };
  for_byte_count(touch.bytes, store_each);
  return unchanged;
}

}  // namespace

Sanitizer::Sanitizer(const Job& job, Inquiry& inquiry)
    : job_(job),
      inquiry_(inquiry),
      reporter_(job, inquiry.history),
      disabled_(job.launch.inspection.disabled.begin(), job.launch.inspection.disabled.end()),
      order_(job.cluster_blocks(), job.block_warps()),
      shared_(job.cluster_blocks(),
              validator::Shadow(job.shared_bytes(), validator::Shadow::Finds::All)),
      global_(inquiry.history.shadow(), order_),
      flags_(order_, &inquiry.history.releases()),
      guests_(order_),
      warps_(std::size_t{job.cluster_blocks()} * job.block_warps()) {
  for (const std::string_view name : disabled_) {
    if (std::find(kOptionalRules.begin(), kOptionalRules.end(), name) == kOptionalRules.end()) {
      throw ArgumentError(fmt::format("the sanitizer can disable {}, but not '{}'",
                                      fmt::join(kOptionalRules, ", "), name));
    }
  }
}

void Sanitizer::restart(u64 rank) {
  const u32 first = inquiry_.history.current().first_cluster;
  order_.restart(first + static_cast<u32>(rank), first);
  for (validator::Shadow& shadow : shared_) shadow.clear();
  flags_.restart();
  guests_.restart();
  padding_.clear();
  copied_padding_.clear();
  for (Warp& warp : warps_) {
    warp.doubts.clear();
    warp.owed.clear();
    warp.mma_registers.restart(job_.code.mma_registers.size());
  }
  grid_controls_.assign(job_.cluster_blocks(), {});
  gatherings_.assign(job_.cluster_blocks(), {});
}

void Sanitizer::finish() {
  for (const validator::Guests::Visit& visit : guests_.untimely_visits())
    reporter_.report(visit, order_.cluster());
  // No dependent begins until every block has let it, so one that waits first is enough.
  for (const GridControl& block : grid_controls_) {
    if (block.has_waited && !block.triggers_first) inquiry_.history.complete_earlier();
  }
}

void Sanitizer::note_grid_control(const Step& step, const Group& group, LaneMask lanes) {
  GridControl& block = grid_controls_[group.block().placement.rank];
  block.has_waited |= step.has(Mod::Wait);
  for (const unsigned lane : lanes) {
    block.triggers_first |= !order_.clock_of(group.thread_of(lane))
                                 .seen.abroad()
                                 .knows_all_before(inquiry_.history.current().first_cluster);
  }
}

void Sanitizer::check_meeting(std::span<const Party> parties, const Group& group) {
  if (Doubts& doubts = warp_of(group).doubts; !doubts.is_empty())
    judge(doubts.follow(parties, group));
  LaneMask lanes;
  for (const Party& party : parties) lanes |= party.lanes;
  if (parties[0].step->flow == Step::Flow::Members) group.order_by(*parties[0].step, lanes);
}

void Sanitizer::check_mma_registers(const Step& step, const Group& group, LaneMask lanes) {
  const auto hazard = warp_of(group).mma_registers.use(
      job_.code.mma_uses[step.mma_use], site_of(step), order_, group.share_of(lanes));
  if (!hazard) return;
  const bool is_unfenced = hazard->kind == validator::MmaRegisters::Hazard::Kind::Unfenced;
  if (!is_disabled(is_unfenced ? rule::kMissingWgmmaFence : rule::kMissingAsyncWait))
    reporter_.report(*hazard, step, group, lanes.lowest());
}

const std::byte* Sanitizer::values_of(const Touch& touch, const Group& group) {
  const Op op = touch.step.operation.op;
  if (op != Op::St && op != Op::CpAsync) return nullptr;
  const u32 lanes = touch.lanes.warp(0);
  if (op == Op::CpAsync) {
    for_byte_count(touch.bytes, [&](auto bytes) {
      for (const u32 lane : EachLane{lanes}) {
        std::byte* value = &values_[std::size_t{lane} * bytes];
        const u8 count = copies_->bytes_read[lane];
        count == bytes ? std::memcpy(value, copies_->from[lane], bytes)
                       : std::memset(value, 0, bytes);
        if (count != bytes && count != 0) std::memcpy(value, copies_->from[lane], count);
      }
    });
    return values_.data();
  }
  const std::vector<Slot>& sources = touch.step.in;
  for_byte_count(static_cast<u32>(touch.bytes / sources.size()), [&](auto part) {
    for (std::size_t i = 0; i < sources.size(); ++i) {
      const Slot slot = sources[i];
      for (const u32 lane : EachLane{lanes}) {
        const u64 value = group.get(slot, lane);
        std::memcpy(&values_[std::size_t{lane} * touch.bytes + i * part], &value,
                    std::min<std::size_t>(part, sizeof value));
      }
    }
  });
  return values_.data();
}

void Sanitizer::check(const Touch& touch, Group& group) {
  const Step& step = touch.step;
  const Lanes lanes = group.share_of(touch.lanes);
  if (step.flow == Step::Flow::WholeWarp && !std::exchange(is_in_warp_access_, true))
    order_.sync_warp(group.share_of(group.live()));
  const Manner manner = step.memory.manner(touch.access == Access::Write,
                                           touch.block != nullptr && !job_.code.has_fence);
  const Deed deed =
      step.operation.op == Op::CpAsync ? copies_deed_ : order_.issue(step.memory.writes_in, lanes);
  if (touch.block != nullptr) return check_shared(touch, group, manner, deed);
  touch_global({manner, lanes, touch.pointers.data(), touch.bytes, deed, site_of(step),
                manner.kind == AccessKind::Write ? values_of(touch, group) : nullptr},
               group);
}

void Sanitizer::check_shared(const Touch& touch, Group& group, Manner manner, Deed deed) {
  const bool stores = manner.kind == AccessKind::Write;
  const Step& step = touch.step;
  const Lanes lanes = group.share_of(touch.lanes);
  validator::PerLane<u32> offsets;
  visit_lanes(lanes.mask, [&, base = touch.block->shared.host, places = touch.pointers.data()](
                              u32 lane) { offsets[lane] = static_cast<u32>(places[lane] - base); });
  check_address(touch, group, offsets.data());

  u32 unchanged = 0;
  if (stores && step.flow == Step::Flow::WholeWarp) {
    WarpStore& store =
        warp_stores_.emplace_back(WarpStore{touch.block, lanes.mask, touch.bytes, offsets, {}});
    for (const u32 lane : EachLane{lanes.mask})
      std::memcpy(store.before[lane].data(), touch.pointers[lane], touch.bytes);
    return;
  }
  if (step.operation.op == Op::MbarrierInit) {
    unchanged = lanes.mask;
  } else if (const std::byte* values = stores ? values_of(touch, group) : nullptr) {
    // No thread can see that a copy has landed early without being reported.
    unchanged = store_early(touch, values);
  }
  touch_shared(touch.block->placement.rank,
               {manner, lanes, offsets.data(), touch.bytes, deed, site_of(step), unchanged});
}

void Sanitizer::check_address(const Touch& touch, const Group& group, const u32* offsets) const {
  const Address& address = touch.address;
  const unsigned first = touch.lanes.lowest();
  if (address.space == Space::Shared && address.base.bits == 64 &&
      Pointer::generic(group.get(address.base, first) + address.offset).space == Space::Shared) {
    group.fault(touch.step, first,
                {rule::kSharedU64Address,
                 "a .shared access is given a generic address",
                 {{"convert it with cvta.to.shared, or leave .shared out"}}});
  }
  if (!address.array) return;
  const auto& [variable, start] = job_.code.arrays[*address.array];
  u32 furthest = 0;
  visit_lanes(touch.lanes.warp(0), [&, from = static_cast<u32>(start)](u32 lane) {
    furthest = std::max(furthest, offsets[lane] - from);
  });
  if (u64{furthest} + touch.bytes <= variable->bytes()) return;
  for (const unsigned lane : touch.lanes)
    check_array(touch.step, address, group, lane, offsets[lane], touch.bytes, touch.access);
}

void Sanitizer::check_array(const Step& step, const Address& address, const Group& group,
                            unsigned lane, u32 offset, u32 bytes, Access access) const {
  if (!address.array) return;
  const auto& [variable, start] = job_.code.arrays[*address.array];
  if (Region{start, variable->bytes()}.holds(offset, bytes)) return;
  group.fault(step, lane,
              {rule::kSharedOutOfBounds,
               fmt::format("the {}-byte shared {} is at offset {} of '{}', which has {} bytes",
                           bytes, access == Access::Read ? "read" : "write",
                           static_cast<s64>(offset - start), variable->name, variable->bytes())});
}

void Sanitizer::finish_warp_access(const Step& step, Group& group) {
  if (!std::exchange(is_in_warp_access_, false)) return;
  const Lanes warp = group.share_of(group.live());
  for (const WarpStore& store : std::exchange(warp_stores_, {})) {
    u32 unchanged = 0;
    for (const u32 lane : EachLane{store.lanes}) {
      bool is_same = std::memcmp(store.before[lane].data(),
                                 store.block->shared.host + store.offsets[lane], store.bytes) == 0;
      for (const u32 lower : EachLane{store.lanes & validator::first_lanes(lane)})
        is_same |= store.offsets[lower] == store.offsets[lane];
      unchanged |= u32{is_same} << lane;
    }
    touch_shared(store.block->placement.rank, {step.memory.writing,
                                               {warp.warp, store.lanes},
                                               store.offsets.data(),
                                               store.bytes,
                                               order_.now(warp.warp),
                                               site_of(step),
                                               unchanged});
  }
  order_.sync_warp(warp);
}

void Sanitizer::touch_shared(u32 host, const validator::Access& access) {
  guests_.note(host, access.manner, access.deed, access.lanes, access.site);
  shared_[host].touch(order_, access, conflicts_);
  weigh(access.site, access.lanes, access.bytes, host,
        [&](u32 lane) { return u64{access.offsets[lane]}; });
  if (!padding_.empty() || warps_[access.lanes.warp].doubts.has_stored())
    carry_padding(host, access);
}

void Sanitizer::touch_global(const GlobalShadow::Access& access, const Group& group) {
  const AccessKind kind = access.manner.kind;
  if (!writes(kind) || kind == AccessKind::AtomicUpdate) find_unwritten(access, group);
  global_.touch(access, conflicts_);
  weigh(access.site, access.lanes, access.bytes, std::nullopt,
        [&](u32 lane) { return reinterpret_cast<u64>(access.places[lane]); });
}

void Sanitizer::find_unwritten(const GlobalShadow::Access& access, const Group& group) {
  const Region buffer = group.cluster().heap.find(
      reinterpret_cast<u64>(access.places[validator::lowest_lane(access.lanes.mask)]), 1,
      Access::Read);
  if (buffer.written != nullptr && buffer.written->is_whole()) {
    // The top bit is set by a place on either side of it.
    u64 outside = 0;
    visit_lanes(access.lanes.mask, [&](u32 lane) {
      const u64 offset = reinterpret_cast<u64>(access.places[lane]) - buffer.address;
      outside |= offset | (buffer.bytes - 1 - offset);
    });
    if (outside >> 63 == 0) return;
  }
  for (u32 lanes = access.lanes.mask; lanes != 0;) {
    // Neighbouring lanes mostly touch neighbouring bytes, and are taken together.
    const u32 first = validator::lowest_lane(lanes);
    const auto address = reinterpret_cast<u64>(access.places[first]);
    const u32 remaining = lanes;
    u64 bytes = 0;
    for (;
         lanes != 0 && access.places[validator::lowest_lane(lanes)] == access.places[first] + bytes;
         lanes &= lanes - 1)
      bytes += access.bytes;
    const Region region = group.cluster().heap.find(address, 1, Access::Read);
    if (region.written == nullptr || region.written->is_whole()) continue;
    const auto is_written = [&](u64 at, u64 count) {
      return global_.has_stored(at, count) || region.written->covers(at - region.address, count);
    };
    if (is_written(address, bytes)) continue;
    for (const u32 lane : EachLane{remaining & ~lanes}) {
      const Conflict::Party reader{access.site, access.lanes.thread(lane), access.manner,
                                   order_.cluster()};
      const auto start = reinterpret_cast<u64>(access.places[lane]);
      for (u64 at = start; at < start + access.bytes; ++at) {
        if (!is_written(at, 1)) conflicts_.push_back({Conflict::Lack::Writer, {}, reader, at, 1});
      }
    }
  }
}

/// Reserved shared memory starts as zeros, and cooperative groups count on its order in a warp.
bool Sanitizer::is_wanted(const Suspicion& suspicion) const {
  const Conflict& conflict = suspicion.conflict;
  const bool is_reserved =
      suspicion.host && job_.code.reserved_shared.holds(conflict.place, conflict.bytes);
  return !is_reserved && !is_disabled(validator::rule_for(
                             conflict.lack, suspicion.host ? Space::Shared : Space::Global));
}

template <class StartOf>
void Sanitizer::weigh(u32 site, Lanes lanes, u32 bytes, std::optional<u32> host, StartOf start_of) {
  if (conflicts_.empty() && inquiry_.to_follow.is_empty()) return;
  const Step& step = job_.code.steps[site];
  const auto follow = [&](u32 lane, const Suspicion& suspicion) {
    const auto first = static_cast<u32>(suspicion.conflict.place - start_of(lane));
    const Doubt doubt{0xff, std::make_shared<const Suspicion>(suspicion)};
    for (u32 byte = first; byte < first + suspicion.conflict.bytes; ++byte)
      warps_[lanes.warp].doubts.add(step, lane, byte, doubt);
  };
  for (const u32 lane : EachLane{Doubts::can_follow(step) ? lanes.mask : 0}) {
    inquiry_.to_follow.for_each({site, lanes.thread(lane), {}, order_.cluster()},
                                order_.now(lanes.warp).time, host, start_of(lane), bytes,
                                [&](const Suspicion& suspicion) { follow(lane, suspicion); });
  }
  // A race is the more useful finding, if the bytes are also unwritten.
  std::vector<Conflict> conflicts = std::exchange(conflicts_, {});
  std::stable_partition(conflicts.begin(), conflicts.end(),
                        [](const Conflict& each) { return each.lack != Conflict::Lack::Writer; });
  for (const Conflict& conflict : conflicts) {
    const Suspicion suspicion{conflict, host};
    if (!is_wanted(suspicion)) continue;
    if (Doubts::can_follow(step)) {
      follow(conflict.later.thread % kWarpLanes, suspicion);
    } else if (conflict.lack == Conflict::Lack::Writer && !host && is_bulk_load(step) &&
               conflict.later.manner.proxy != validator::Proxy::Map) {
      note_copied(suspicion);
    } else if (conflict.lack != Conflict::Lack::Writer &&
               conflict.earlier.cluster >= inquiry_.history.current().first_cluster &&
               Doubts::can_follow(job_.code.steps[conflict.earlier.site])) {
      inquiry_.found.add(suspicion);
    } else {
      reporter_.report(suspicion);
    }
  }
}

std::unique_lock<std::mutex> Sanitizer::take_turn(const Step& step) {
  if (step.addresses[0].space == Space::Shared) return {};
  return std::unique_lock(inquiry_.history.flag_mutex());
}

void Sanitizer::synchronize(const Step& step, Group& group, LaneMask lanes,
                            const PerLane<std::byte*>& places) {
  // A later launch may acquire what this one cannot.
  if (!job_.code.can_acquire && job_.history == nullptr) return;
  if (!job_.code.can_release &&
      (step.addresses[0].space == Space::Shared || inquiry_.history.releases().empty()))
    return;
  validator::MemoryEffects effects = step.memory;
  effects.observes &= job_.code.can_acquire;
  LaneMask global;
  for (const unsigned lane : lanes) {
    if (group.cluster().owner_of(places[lane]) == nullptr) global |= LaneMask::only(lane);
  }
  // Each word of a wide access is a location of its own.
  for (u32 at = 0; at < vector_bytes(step); at += sizeof(u32)) {
    validator::PerLane<u64> flags;
    for (const unsigned lane : lanes) flags[lane] = reinterpret_cast<u64>(places[lane]) + at;
    if (global) flags_.access(effects, group.share_of(global), flags.data(), true);
    if (lanes - global) flags_.access(effects, group.share_of(lanes - global), flags.data(), false);
  }
}

void Sanitizer::check_barrier(std::span<const Party> parties, Group& group, u32 barrier,
                              bool is_for_whole_block) {
  const u64 phase = group.block().barriers.phase(barrier);
  Gathering own;
  Gathering& first = is_for_whole_block ? gatherings_[group.block().placement.rank][barrier] : own;
  for (const auto& [step, lanes] : parties) {
    if (first.step == nullptr || first.phase != phase)
      first = {step, phase, group.thread_of(lanes.lowest())};
    if (step == first.step || !(is_aligned_barrier(*step) && is_aligned_barrier(*first.step)))
      continue;
    group.fault(
        *step, lanes.lowest(),
        {rule::kDivergentBarrier,
         fmt::format("it comes to barrier {} here, and other threads at another instruction",
                     barrier),
         {{reporter_.name_of(order_.cluster(), first.thread, group.block().placement.block) +
               " waits here",
           first.step},
          {"every thread that has not exited must reach the same barrier"}}});
  }
}

void Sanitizer::check_in_step(const Step& step, Group& group) {
  Warp& own = warp_of(group);
  if (own.owed.empty()) {
    const u32 rank = group.warp_of(0) % validator::kWarpgroupWarps;
    if ((group.warp_of(0) - rank + validator::kWarpgroupWarps) * kWarpLanes > job_.block_threads())
      return;
    for (Warp& other : std::span(&own - rank, validator::kWarpgroupWarps)) {
      if (&other != &own) other.owed.emplace_back(&step, group.thread_of(0));
    }
    return;
  }
  const auto [first, thread] = own.owed.front();
  own.owed.pop_front();
  if (first == &step || is_disabled(rule::kDivergentBarrier)) return;
  group.fault(
      step, 0,
      {rule::kDivergentBarrier,
       "it executes this, and another warp of its warpgroup another wgmma instruction",
       {{reporter_.name_of(order_.cluster(), thread, group.block().placement.block) + " is here",
         first},
        {"branch around wgmma, its fence, commit or wait only if all 128 threads agree"}}});
}

void Sanitizer::begin_copies(const Step& step, Group& group, const AsyncCopies::Batch& batch) {
  copies_ = &batch;
  copies_deed_ = order_.issue(step.memory.writes_in, group.share_of(batch.lanes));
}

void Sanitizer::check_range(const Step& step, Group& group, unsigned lane, Deed deed,
                            std::byte* place, u32 bytes, Access access) {
  const Manner manner = step.memory.manner(access == Access::Write);
  const Lanes lanes = group.share_of(LaneMask::only(lane));
  if (const Block* block = group.cluster().owner_of(place)) {
    validator::PerLane<u32> offsets;
    offsets[lane] = block->offset_of(place);
    check_array(step, step.addresses[access == Access::Write ? 0 : 1], group, lane, offsets[lane],
                bytes, access);
    const bool is_unchanged =
        step.operation.op == Op::StBulk &&
        std::all_of(place, place + bytes, [](std::byte each) { return each == std::byte{}; });
    touch_shared(block->placement.rank, {manner, lanes, offsets.data(), bytes, deed, site_of(step),
                                         is_unchanged ? lanes.mask : 0});
  } else {
    validator::PerLane<std::byte*> places;
    places[lane] = place;
    touch_global({manner, lanes, places.data(), bytes, deed, site_of(step)}, group);
  }
}

void Sanitizer::check_map(const Step& step, Group& group, unsigned lane, std::byte* place,
                          u32 bytes) {
  const Lanes lanes = group.share_of(LaneMask::only(lane));
  validator::PerLane<std::byte*> places;
  places[lane] = place;
  touch_global(
      {validator::kOnTensorMap, lanes, places.data(), bytes, order_.now(lanes.warp), site_of(step)},
      group);
}

/// The guest of that block is the copy's data, and not the thread.
void Sanitizer::check_bell(const Step& step, Group& group, unsigned lane, u32 rank, u32 offset) {
  const Lanes lanes = group.share_of(LaneMask::only(lane));
  validator::PerLane<u32> offsets;
  offsets[lane] = offset;
  shared_[rank].touch(order_,
                      {validator::kOnMbarrier, lanes, offsets.data(), sizeof(u64),
                       order_.now(lanes.warp), site_of(step)},
                      conflicts_);
  weigh(site_of(step), lanes, sizeof(u64), rank, [&](u32) { return u64{offset}; });
}

Deed Sanitizer::begin_product(const Step& step, Group& group) {
  const Lanes warp = group.share_of(group.live());
  order_.sync_warp(warp);
  return order_.issue(step.memory.reads_in, warp);
}

void Sanitizer::check_lines(const Step& step, Group& group, Deed deed,
                            std::span<const u32> offsets) {
  const Lanes lanes = group.share_of(LaneMask::first(static_cast<unsigned>(offsets.size())));
  touch_shared(group.block().placement.rank,
               {step.memory.reading, lanes, offsets.data(), 16, deed, site_of(step)});
}

}  // namespace ptxgen::cpu
