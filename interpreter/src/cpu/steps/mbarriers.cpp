// Mbarriers and the cluster's barrier.
#include "cpu/steps/mbarriers.hpp"

#include <fmt/format.h>

#include "cpu/inspect/sanitizer.hpp"
#include "cpu/steps/steps.hpp"

namespace ptxgen::cpu {
namespace {

using isa::Mod;
using isa::Op;
using validator::Mbarrier;

constexpr u32 kMbarrierBytes = 8;
/// An arrival's token is the phase, above the arrivals that were pending.
constexpr unsigned kTokenCountBits = 20;

Block& owner_of(const Step& step, const std::byte* place, Group& group, unsigned lane) {
  Block* owner = group.cluster().owner_of(place);
  if (owner == nullptr)
    group.fault(step, lane, {rule::kWrongAddressSpace, "an mbarrier must be in shared memory"});
  return *owner;
}

Mbarrier& find(const Step& step, const std::byte* place, Group& group, unsigned lane) {
  Block& owner = owner_of(step, place, group, lane);
  const auto found = owner.mbarriers.find(place);
  if (found == owner.mbarriers.end()) {
    group.fault(
        step, lane,
        {rule::kUninitializedMemory,
         fmt::format("no mbarrier is initialised at shared offset {}", owner.offset_of(place)),
         {{"a barrier must stand between mbarrier.init and another thread's use"}}});
  }
  return found->second;
}

/// Calls `visit(place, lanes)` for each address that the lanes name, with all that name it.
template <class Visit>
void for_each_place(const Step& step, Group& group, LaneMask lanes, Visit visit) {
  const Address& address = step.addresses[0];
  while (lanes) {
    const unsigned first = lanes.lowest();
    LaneMask alike = lanes;
    for (const unsigned lane : address.base.uniform ? LaneMask() : lanes) {
      if (group.get(address.base, lane) != group.get(address.base, first))
        alike -= LaneMask::only(lane);
    }
    visit(locate_one(step, address, group, first, kMbarrierBytes, kMbarrierBytes, Access::Write),
          alike);
    lanes -= alike;
  }
}

u32 count_of(const Step& step, Group& group, unsigned lane, u32 least) {
  const auto count = static_cast<u32>(group.get(step.in[0], lane));
  if (count < least || count > Mbarrier::kMaxCount) {
    group.fault(
        step, lane,
        fmt::format("an mbarrier counts from {} to {}, not {}", least, Mbarrier::kMaxCount, count));
  }
  return count;
}

/// Wakes whoever waits. A phase that has ended without a transfer of its own lets them read what
/// has not landed.
void note_change(const Step& step, const Mbarrier& mbarrier, Group& group, unsigned lane) {
  ++group.cluster().events;
  if (group.sanitizer() == nullptr) return;
  const Transfer* late = group.cluster().transfers.oldest_for(mbarrier);
  if (late == nullptr || late->bytes == 0 || late->phase == mbarrier.phase()) return;
  group.fault(
      step, lane,
      {rule::kMissingAsyncWait,
       "the mbarrier's phase ends with a copy still in flight, since it expects too few bytes",
       {{fmt::format("this copy reports {} bytes to it", late->bytes), late->step}}});
}

/// Lands what reports to the mbarrier at a place, if there is one, and forgets it.
void forget(Block& owner, const std::byte* place) {
  const auto found = owner.mbarriers.find(place);
  if (found == owner.mbarriers.end()) return;
  Transfers& transfers = owner.cluster.transfers;
  while (transfers.oldest_for(found->second) != nullptr) transfers.land_for(found->second);
  owner.mbarriers.erase(found);
}

void initialize(const Step& step, Group& group, LaneMask lanes) {
  for_each_place(step, group, lanes, [&](const std::byte* place, LaneMask alike) {
    Block& owner = owner_of(step, place, group, alike.lowest());
    forget(owner, place);
    owner.mbarriers.emplace(place,
                            Mbarrier(count_of(step, group, alike.lowest(), 1), owner.placement.rank,
                                     owner.offset_of(place), group.order()));
    ++group.cluster().events;
  });
}

void invalidate(const Step& step, Group& group, LaneMask lanes) {
  for_each_place(step, group, lanes, [&](const std::byte* place, LaneMask alike) {
    forget(owner_of(step, place, group, alike.lowest()), place);
    ++group.cluster().events;
  });
}

/// Faults unless the phase awaits so many arrivals. Returns how many it does.
u64 check_room(const Step& step, const Mbarrier& mbarrier, Group& group, unsigned lane,
               u32 arrivals) {
  if (mbarrier.pending_arrivals() == 0) group.cluster().transfers.land_for(mbarrier);
  const s64 pending = mbarrier.pending_arrivals();
  if (arrivals > pending) {
    group.fault(step, lane,
                fmt::format("it counts {} arrivals at an mbarrier that awaits {}, and {} bytes",
                            arrivals, pending, mbarrier.pending_bytes()));
  }
  return static_cast<u64>(pending);
}

/// `tcgen05.commit`. An MMA is computed when it is issued, so this arrives at once.
void commit_tensor_ops(const Step& step, Group& group, LaneMask lanes) {
  for (const unsigned lane : lanes) {
    const validator::Lanes who = group.share_of(LaneMask::only(lane), lane / kWarpLanes);
    const auto arrive = [&](const Pointer& pointer) {
      Mbarrier& mbarrier = mbarrier_at(step, pointer, group, lane);
      check_room(step, mbarrier, group, lane, 1);
      if (Sanitizer* sanitizer = group.sanitizer()) {
        const auto rank = static_cast<u32>(pointer.block_rank());
        sanitizer->check_bell(step, group, lane, rank, static_cast<u32>(pointer.in_block(0).at));
        sanitizer->guests().note(rank, validator::kOnMbarrier, mbarrier.transfer(), who,
                                 group.code().site_of(step));
      }
      mbarrier.release(step.memory, who);
      mbarrier.release_issued(validator::Queue::TensorOps, who);
      mbarrier.arrive();
      note_change(step, mbarrier, group, lane);
    };
    // Triton gives a generic address only the offset, which is all that a GPU reads.
    const auto low = static_cast<u32>(Pointer::of(step.addresses[0], group, lane).at);
    const Pointer pointer{Space::Shared, low, true};
    if (!step.has(Mod::Multicast)) {
      arrive(pointer);
      continue;
    }
    for (const u32 rank : validator::EachLane{multicast_ranks(step, group, lane)})
      arrive(pointer.in_block(rank));
  }
}

/// Arrivals, and the bytes that are expected or complete.
void count(const Step& step, Group& group, LaneMask lanes) {
  const validator::MemoryEffects::Counting& counting = step.memory.counting;
  const u32 least = counting.expects_bytes || counting.completes_bytes ? 0 : 1;
  for_each_place(step, group, lanes, [&](const std::byte* place, LaneMask alike) {
    Mbarrier& mbarrier = find(step, place, group, alike.lowest());
    if (counting.arrives) mbarrier.release(step.memory, group.share_of(alike));
    for (const unsigned lane : alike) {
      const Mbarrier::Counts counts(step.memory,
                                    step.in.empty() ? 1 : count_of(step, group, lane, least));
      if (counting.arrives) {
        const u64 pending = check_room(step, mbarrier, group, lane, counts.arrivals);
        group.set(step.out[0], lane, mbarrier.phase() << kTokenCountBits | pending);
      }
      mbarrier.add(counts);
    }
    note_change(step, mbarrier, group, alike.lowest());
  });
}

void count_pending(const Step& step, Group& group, LaneMask lanes) {
  for (const unsigned lane : lanes)
    group.set(step.out[0], lane, group.get(step.in[0], lane) % (u64{1} << kTokenCountBits));
}

/// Lanes whose phase is not over are suspended, which the scheduler ends with a result of false.
LaneMask wait(const Step& step, Group& group, LaneMask lanes) {
  const bool is_by_parity = step.has(Mod::Parity);
  LaneMask passed;
  for_each_place(step, group, lanes, [&](const std::byte* place, LaneMask alike) {
    Mbarrier& mbarrier = find(step, place, group, alike.lowest());
    const auto is_over = [&](unsigned lane) {
      const u64 wanted = group.get(step.in[0], lane);
      return is_by_parity ? mbarrier.has_passed_parity(wanted)
                          : mbarrier.phase() > wanted >> kTokenCountBits;
    };
    if (!is_over(alike.lowest())) {
      group.cluster().transfers.land_for(mbarrier);
      if (is_over(alike.lowest())) note_change(step, mbarrier, group, alike.lowest());
    }
    LaneMask over;
    for (const unsigned lane : alike) {
      if (is_over(lane)) over |= LaneMask::only(lane);
    }
    if (over) mbarrier.acquire(step.memory, group.share_of(over));
    passed |= over;
  });
  group.set_predicate(step.out[0], passed, passed);
  return passed;
}

void arrive_at_cluster(const Step& step, Group& group, LaneMask lanes) {
  for (unsigned warp = 0; warp < kWarps; ++warp) {
    if (lanes.warp(warp) != 0)
      group.cluster().barrier.arrive(step.memory, group.share_of(lanes, warp));
  }
  ++group.cluster().events;
}

LaneMask wait_for_cluster(const Step& /*step*/, Group& group, LaneMask lanes) {
  for (unsigned warp = 0; warp < kWarps; ++warp) {
    if (lanes.warp(warp) != 0 && !group.cluster().barrier.try_wait(group.share_of(lanes, warp)))
      lanes -= LaneMask::of_warp(warp);
  }
  if (Sanitizer* sanitizer = group.sanitizer(); sanitizer != nullptr && lanes)
    sanitizer->guests().note_wait(group.share_of(lanes), group.cluster().barrier);
  return lanes;
}

}  // namespace

Mbarrier& mbarrier_at(const Step& step, const Pointer& pointer, Group& group, unsigned lane) {
  return find(step,
              resolve(step, pointer, group, lane, kMbarrierBytes, kMbarrierBytes, Access::Write),
              group, lane);
}

u32 multicast_ranks(const Step& step, const Group& group, unsigned lane) {
  const auto ranks = static_cast<u16>(group.get(step.in.back(), lane));
  if (ranks >> group.job().cluster_blocks() != 0) {
    group.fault(step, lane,
                fmt::format("it multicasts to the blocks 0x{:x}, in a cluster of {}", ranks,
                            group.job().cluster_blocks()));
  }
  return ranks;
}

std::string describe_mbarrier(const Step& wait, Group& group, unsigned lane) {
  const Pointer pointer = Pointer::of(wait.addresses[0], group, lane);
  const Mbarrier& mbarrier = mbarrier_at(wait, pointer, group, lane);
  const s64 bytes = mbarrier.pending_bytes();
  return fmt::format(
      "phase {} of the mbarrier at shared offset {}, which lacks {} of {} arrivals{}",
      mbarrier.phase(), pointer.in_block(0).at, mbarrier.pending_arrivals(), mbarrier.count(),
      bytes > 0   ? fmt::format(" and {} bytes", bytes)
      : bytes < 0 ? fmt::format(" and has had {} bytes too many", -bytes)
                  : "");
}

void implement_mbarrier(Step& step) {
  switch (step.operation.op) {
    case Op::MbarrierInit: step.action = initialize; break;
    case Op::MbarrierInval: step.action = invalidate; break;
    case Op::MbarrierExpectTx:
    case Op::MbarrierCompleteTx:
    case Op::MbarrierArrive:
    case Op::MbarrierArriveDrop: step.action = count; break;
    case Op::Tcgen05Commit: step.action = commit_tensor_ops; break;
    case Op::MbarrierPendingCount: step.action = count_pending; break;
    case Op::BarrierClusterArrive: step.action = arrive_at_cluster; break;
    default:
      step.flow = Step::Flow::Waits;
      step.attempt = step.operation.op == Op::BarrierClusterWait ? wait_for_cluster : wait;
  }
}

}  // namespace ptxgen::cpu
