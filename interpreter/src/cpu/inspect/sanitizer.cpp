#include "cpu/inspect/sanitizer.hpp"

#include <fmt/format.h>

namespace ptxgen::cpu {
namespace {

using isa::Mod;
using isa::Op;
using validator::Deed;
using validator::EachLane;
using validator::Lanes;

bool is_on_mbarrier(Op op) { return op >= Op::MbarrierArrive && op <= Op::MbarrierTryWait; }

bool reaches_other_clusters(const Step& step) {
  return !step.has(Mod::Cta) && !step.has(Mod::Cluster);
}

bool is_aligned_barrier(const Step& step) {
  return step.operation.op == Op::Bar || step.has(Mod::Aligned);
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

Sanitizer::Sanitizer(const Job& job, GlobalShadow& shadow)
    : job_(job),
      order_(job.cluster_blocks() * job.block_warps()),
      shared_(job.cluster_blocks(), validator::Shadow(job.shared_bytes())),
      global_(shadow, order_),
      flags_(order_, shadow.releases(), job.cluster_blocks() * job.block_warps()) {
  for (const std::string& name : job.launch.inspection.disabled) {
    if (name == rule::kUninitializedMemory) {
      finds_unwritten_ = false;
    } else if (name == rule::kMissingBarrier) {
      finds_shared_races_ = false;
    } else if (name == rule::kGlobalRace) {
      finds_global_races_ = false;
    } else {
      throw ArgumentError(fmt::format("the sanitizer can disable {}, {} and {}, but not '{}'",
                                      rule::kUninitializedMemory, rule::kMissingBarrier,
                                      rule::kGlobalRace, name));
    }
  }
}

void Sanitizer::restart(u64 cluster) {
  cluster_ = cluster;
  order_.restart();
  for (validator::Shadow& shadow : shared_) shadow.clear();
  flags_.restart(static_cast<u32>(cluster));
  global_.restart(static_cast<u32>(cluster), flags_.outside());
  gatherings_.assign(job_.cluster_blocks(), {});
}

Sanitizer::Kind Sanitizer::kind_of(const Touch& touch) const {
  const Step& step = touch.step;
  const Op op = step.operation.op;
  if (op == Op::Atom || op == Op::Red) return Kind::AtomicUpdate;
  if (is_on_mbarrier(op)) return op == Op::MbarrierInit ? Kind::Write : Kind::AtomicWrite;
  // Without a fence, volatile shared memory is code that counts on a warp moving in step.
  const bool is_atomic =
      step.is_strong && (touch.block == nullptr || job_.code.has_fence || !step.has(Mod::Volatile));
  if (touch.access == Access::Read) return is_atomic ? Kind::AtomicRead : Kind::Read;
  return is_atomic ? Kind::AtomicWrite : Kind::Write;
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
  const Kind kind = kind_of(touch);
  const Deed deed = step.operation.op == Op::CpAsync ? copies_deed_ : order_.now(lanes.warp);
  if (touch.block != nullptr) {
    check_shared(touch, group, kind, deed);
  } else {
    touch_global({kind, lanes, touch.pointers.data(), touch.bytes, deed, site_of(step),
                  kind == Kind::Write ? values_of(touch, group) : nullptr},
                 group);
  }
  if (!is_atomic(kind) || !writes(kind) || is_on_mbarrier(step.operation.op)) return;
  if (step.has(Mod::Release) || step.has(Mod::AcqRel))
    flags_.fence(lanes, reaches_other_clusters(step));
  flags_.write(lanes, touch.pointers.data(), touch.block == nullptr);
}

void Sanitizer::check_shared(const Touch& touch, Group& group, Kind kind, Deed deed) {
  const Step& step = touch.step;
  const Lanes lanes = group.share_of(touch.lanes);
  validator::PerLane<u32> offsets;
  visit_lanes(lanes.mask, [&, base = touch.block->shared.host, places = touch.pointers.data()](
                              u32 lane) { offsets[lane] = static_cast<u32>(places[lane] - base); });
  check_address(touch, group, offsets.data());

  u32 unchanged = 0;
  if (kind == Kind::Write && step.flow == Step::Flow::WholeWarp) {
    WarpStore& store =
        warp_stores_.emplace_back(WarpStore{touch.block, lanes.mask, touch.bytes, offsets, {}});
    for (const u32 lane : EachLane{lanes.mask})
      std::memcpy(store.before[lane].data(), touch.pointers[lane], touch.bytes);
    return;
  }
  if (step.operation.op == Op::MbarrierInit) {
    unchanged = lanes.mask;
  } else if (const std::byte* values = kind == Kind::Write ? values_of(touch, group) : nullptr) {
    // No thread can see that a copy has landed early without being reported.
    unchanged = store_early(touch, values);
  }
  touch_shared(*touch.block,
               {kind, lanes, offsets.data(), touch.bytes, deed, site_of(step), unchanged}, group);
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
  const Region array{start, variable->bytes()};
  u32 furthest = 0;
  visit_lanes(touch.lanes.warp(0), [&, from = static_cast<u32>(start)](u32 lane) {
    furthest = std::max(furthest, offsets[lane] - from);
  });
  if (u64{furthest} + touch.bytes <= array.bytes) return;
  for (const u32 lane : EachLane{touch.lanes.warp(0)}) {
    if (array.holds(offsets[lane], touch.bytes)) continue;
    group.fault(
        touch.step, lane,
        {rule::kSharedOutOfBounds,
         fmt::format("the {}-byte shared {} is at offset {} of '{}', which has {} bytes",
                     touch.bytes, touch.access == Access::Read ? "read" : "write",
                     static_cast<s64>(offsets[lane] - start), variable->name, array.bytes)});
  }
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
    touch_shared(*store.block,
                 {Kind::Write,
                  {warp.warp, store.lanes},
                  store.offsets.data(),
                  store.bytes,
                  order_.now(warp.warp),
                  site_of(step),
                  unchanged},
                 group);
  }
  order_.sync_warp(warp);
}

void Sanitizer::touch_shared(Block& block, const validator::Access& access, const Group& group) {
  const validator::Shadow::Verdict verdict = shared_[block.placement.rank].touch(order_, access);
  if (verdict.conflict &&
      (finds_shared_races_ || verdict.conflict->lack != validator::Conflict::Lack::Barrier))
    report(*verdict.conflict, block, group);
  if (verdict.unwritten == 0 || !finds_unwritten_) return;
  const u32 lane = validator::lowest_lane(verdict.unwritten);
  if (job_.code.reserved_shared.holds(access.offsets[lane], access.bytes)) return;
  group.fault(job_.code.steps[access.site], lane,
              {rule::kUninitializedMemory,
               fmt::format("it reads {}, which nothing has written yet",
                           name_shared_place(access.offsets[lane])),
               {{"if another thread is to write it first, a barrier must stand between the two"}}});
}

void Sanitizer::touch_global(const GlobalShadow::Access& access, const Group& group) {
  if (const auto conflict = global_.touch(access);
      conflict && (finds_global_races_ || conflict->lacks_wait))
    report(*conflict, access, group);
  check_written(access, group);
}

void Sanitizer::check_written(const GlobalShadow::Access& access, const Group& group) {
  for (u32 lanes = access.lanes.mask; lanes != 0;) {
    // Neighbouring lanes mostly touch neighbouring bytes, and are taken together.
    const u32 first = validator::lowest_lane(lanes);
    const auto address = reinterpret_cast<u64>(access.places[first]);
    u64 bytes = 0;
    for (;
         lanes != 0 && access.places[validator::lowest_lane(lanes)] == access.places[first] + bytes;
         lanes &= lanes - 1)
      bytes += access.bytes;
    const Region region = group.cluster().heap.find(address, 1, Access::Read);
    Written* written = region.written;
    if (written == nullptr || written->is_whole()) continue;

    const u64 offset = address - region.address;
    if (access.kind == Kind::Write || access.kind == Kind::AtomicWrite) {
      written->add(offset, bytes);
    } else if (finds_unwritten_ && !written->covers(offset, bytes)) {
      u32 lane = first;
      const auto is_covered = [&](u32 each) {
        return written->covers(static_cast<u64>(access.places[each] - region.host), access.bytes);
      };
      for (const u32 each : EachLane{access.lanes.mask & ~lanes & ~validator::first_lanes(first)}) {
        lane = each;
        if (!is_covered(each)) break;
      }
      group.fault(
          job_.code.steps[access.site], lane,
          {rule::kUninitializedMemory, fmt::format("it reads {}, which nothing has written yet",
                                                   name_global_place(access.places[lane]))});
    }
  }
}

void Sanitizer::acquire(Group& group, LaneMask lanes, const PerLane<std::byte*>& places) {
  flags_.read(group.share_of(lanes), places.data());
}

void Sanitizer::fence(const Step& step, Group& group, LaneMask lanes) {
  flags_.fence(group.share_of(lanes), reaches_other_clusters(step));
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
         {{name_of(first.thread, cluster_, group) + " waits here", first.step},
          {"every thread that has not exited must reach the same barrier"}}});
  }
}

void Sanitizer::begin_copies(Group& group, const AsyncCopies::Batch& batch) {
  copies_ = &batch;
  copies_deed_ = order_.issue(validator::Queue::Copies, group.share_of({}).warp);
}

void Sanitizer::check_range(const Step& step, Group& group, unsigned lane, Deed deed,
                            std::byte* place, u32 bytes, Access access) {
  const Op op = step.operation.op;
  const bool reduces =
      op == Op::CpReduceAsyncBulk || op == Op::CpReduceAsyncBulkTensor || op == Op::RedAsync;
  const Kind kind = access == Access::Read ? Kind::Read
                    : reduces              ? Kind::AtomicUpdate
                                           : Kind::Write;
  const Lanes lanes = group.share_of(LaneMask::only(lane));
  if (Block* block = group.cluster().owner_of(place)) {
    validator::PerLane<u32> offsets;
    offsets[lane] = block->offset_of(place);
    touch_shared(*block,
                 {kind, lanes, offsets.data(), bytes, deed, site_of(step), 0, kind == Kind::Read},
                 group);
  } else {
    validator::PerLane<std::byte*> places;
    places[lane] = place;
    touch_global({kind, lanes, places.data(), bytes, deed, site_of(step)}, group);
  }
}

Deed Sanitizer::begin_product(Group& group) {
  const Lanes warp = group.share_of(group.live());
  order_.sync_warp(warp);
  return order_.issue(validator::Queue::Products, warp.warp);
}

void Sanitizer::check_lines(const Step& step, Group& group, Deed deed,
                            std::span<const u32> offsets) {
  const Lanes lanes = group.share_of(LaneMask::first(static_cast<unsigned>(offsets.size())));
  touch_shared(group.block(), {Kind::Read, lanes, offsets.data(), 16, deed, site_of(step)}, group);
}

void Sanitizer::check_accumulators(const Step& step, Group& group, LaneMask lanes) const {
  for (Product& product : group.products(0)) {
    const std::vector<Slot>& accumulators = product.step->out;
    const bool reads = shares_slot(accumulators, step.in) || shares_slot(product.copies, step.in);
    product.forget_copies(step.out);
    // One product may add to the accumulators of another.
    if (!reads && (step.operation.op == Op::Wgmma || !shares_slot(accumulators, step.out)))
      continue;
    group.fault(step, lanes.lowest(),
                {rule::kMissingAsyncWait,
                 fmt::format("it {} an accumulator of a wgmma that is still in flight",
                             reads ? "reads" : "overwrites"),
                 {{"the wgmma is here", product.step},
                  {"commit it, and wait for it with wgmma.wait_group"}}});
  }
}

}  // namespace ptxgen::cpu
