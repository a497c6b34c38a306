// Bulk copies and reductions, and the asynchronous stores of one value.
#include "cpu/steps/bulk.hpp"

#include <fmt/format.h>

#include "cpu/inspect/profiler.hpp"
#include "cpu/steps/atomics.hpp"
#include "cpu/steps/mbarriers.hpp"
#include "cpu/steps/registers.hpp"
#include "cpu/steps/steps.hpp"

namespace ptxgen::cpu {
namespace {

using isa::Mod;
using isa::Op;

constexpr u32 kBulkAlignment = 16;

void deliver(const Step& step, std::byte* to, const std::byte* from, u32 bytes, Space space) {
  const Op op = step.operation.op;
  op == Op::CpReduceAsyncBulk || op == Op::RedAsync
      ? reduce_into(to, from, bytes, step.operation, space)
      : void(std::memmove(to, from, bytes));
}

/// Whether a lane writes just what the first does, as when CUTLASS has a whole warp issue a store.
bool repeats_first(const Step& step, const Group& group, LaneMask lanes, unsigned lane) {
  const auto is_same = [&](Slot slot) {
    return !slot || group.get(slot, lane) == group.get(slot, lanes.lowest());
  };
  return lane != lanes.lowest() && std::all_of(step.in.begin(), step.in.end(), is_same) &&
         std::all_of(step.addresses.begin(), step.addresses.end(),
                     [&](const Address& address) { return is_same(address.base); });
}

void copy(const Step& step, Group& group, LaneMask lanes) {
  for (const unsigned lane : lanes) {
    const auto bytes = static_cast<u32>(group.get(step.in[0], lane));
    if (bytes % kBulkAlignment != 0)
      group.fault(step, lane,
                  fmt::format("a bulk copy moves a multiple of 16 bytes, not {}", bytes));
    if (bytes == 0) continue;
    std::byte* from = resolve(step, Pointer::of(step.addresses[1], group, lane), group, lane, bytes,
                              kBulkAlignment, Access::Read);
    const auto issue = [&](const Pointer& destination, const std::optional<Pointer>& mbarrier) {
      std::byte* to = resolve(step, destination, group, lane, bytes, kBulkAlignment, Access::Write);
      const TransferIssuer issuer(step, group, lanes, lane, mbarrier);
      issuer.will_touch(from, bytes, Access::Read);
      issuer.will_touch(to, bytes, Access::Write);
      issuer.carry_padding([&](const auto& carry) { carry(to, from, bytes); });
      issuer.start(bytes, [&step, to, from, bytes, space = destination.space] {
        deliver(step, to, from, bytes, space);
      });
    };
    step.has(Mod::BulkGroup) ? issue(Pointer::of(step.addresses[0], group, lane), std::nullopt)
                             : for_each_recipient(step, group, lane, issue);
  }
}

void store(const Step& step, Group& group, LaneMask lanes) {
  const u32 bytes = vector_bytes(step);
  for (const unsigned lane : lanes) {
    VectorBytes value;
    pack(group, step.in, lane, value.data(), bytes);
    std::byte* to = resolve(step, Pointer::of(step.addresses[0], group, lane), group, lane, bytes,
                            bytes, Access::Write);
    const TransferIssuer issuer(step, group, lanes, lane,
                                Pointer::of(step.addresses[1], group, lane));
    issuer.will_touch(to, bytes, Access::Write);
    issuer.start(bytes, [&step, to, value, bytes] {
      deliver(step, to, value.data(), bytes, Space::Shared);
    });
  }
}

/// `st.bulk`.
void clear(const Step& step, Group& group, LaneMask lanes) {
  for (const unsigned lane : lanes) {
    const u64 bytes = group.get(step.in[0], lane);
    if (bytes % sizeof(u64) != 0)
      group.fault(step, lane, fmt::format("st.bulk clears a multiple of 8 bytes, not {}", bytes));
    if (bytes == 0) continue;
    const Pointer pointer = Pointer::of(step.addresses[0], group, lane);
    if (pointer.space != Space::Shared)
      group.fault(step, lane, {rule::kWrongAddressSpace, "st.bulk clears only shared memory"});
    std::byte* place = resolve(step, pointer, group, lane, bytes, sizeof(u64), Access::Write);
    if (Sanitizer* sanitizer = group.sanitizer()) {
      sanitizer->check_range(step, group, lane, group.order()->now(group.share_of(lanes).warp),
                             place, static_cast<u32>(bytes), Access::Write);
    }
    std::memset(place, 0, bytes);
  }
}

void try_cancel(const Step& step, Group& group, LaneMask lanes) {
  const backend::PackedLaunch& launch = group.job().launch;
  for (const unsigned lane : lanes) {
    std::optional<Dim3> block;
    if (const std::optional<u64> rank = group.cluster().cancel_another()) {
      const Dim3 clusters = isa::clusters_in(launch.grid, launch.cluster);
      block = isa::block_in(isa::coordinates_of(*rank, clusters), launch.cluster, 0);
    }
    const std::array<u64, 2> answer{isa::cancellation_of(block), 0};
    const Pointer destination = Pointer::of(step.addresses[0], group, lane);
    const Pointer mbarrier = Pointer::of(step.addresses[1], group, lane);
    const u32 ranks = step.has(Mod::MulticastToAll)
                          ? validator::first_lanes(group.job().cluster_blocks())
                          : 1U << group.block().placement.rank;
    if (destination.space != Space::Shared || mbarrier.space != Space::Shared)
      group.fault(step, lane, {rule::kWrongAddressSpace, "its addresses must be in shared memory"});
    for (const u32 rank : validator::EachLane{ranks}) {
      std::byte* to = resolve(step, destination.in_block(rank), group, lane, sizeof answer,
                              sizeof answer, Access::Write);
      const TransferIssuer issuer(step, group, LaneMask::only(lane), lane, mbarrier.in_block(rank));
      issuer.will_touch(to, sizeof answer, Access::Write);
      issuer.start(sizeof answer, [to, answer] { std::memcpy(to, answer.data(), sizeof answer); });
    }
  }
}

void commit(const Step& step, Group& group, LaneMask lanes) {
  for (const unsigned lane : lanes) group.cluster().transfers.commit(group.thread_of(lane));
  group.order_by(step, lanes);
}

/// A copy reads and writes at one time, so only the sanitizer tells `.read` from a full wait.
void wait(const Step& step, Group& group, LaneMask lanes) {
  for (const unsigned lane : lanes)
    group.cluster().transfers.wait(group.thread_of(lane), step.number);
  group.order_by(step, lanes);
}

}  // namespace

TransferIssuer::TransferIssuer(const Step& step, Group& group, LaneMask lanes, unsigned lane,
                               const std::optional<Pointer>& mbarrier)
    : step_(step), group_(group), lane_(lane), is_repeat_(repeats_first(step, group, lanes, lane)) {
  if (mbarrier) {
    mbarrier_ = &mbarrier_at(step, *mbarrier, group, lane);
    reading_ = writing_ = mbarrier_->transfer();
    if (Sanitizer* sanitizer = group.sanitizer()) {
      sanitizer->check_bell(step, group, lane, static_cast<u32>(mbarrier->block_rank()),
                            static_cast<u32>(mbarrier->in_block(0).at));
    }
  } else if (validator::Order* order = group.order()) {
    reading_ = order->issue(step.memory.reads_in, group.share_of(LaneMask::only(lane)));
    writing_ = order->issue(step.memory.writes_in, group.share_of(LaneMask::only(lane)));
  }
}

void TransferIssuer::will_touch(std::byte* place, u32 bytes, Access access) const {
  Cluster& cluster = group_.cluster();
  if (cluster.profiler != nullptr && cluster.owner_of(place) == nullptr)
    cluster.profiler->count_global_range(step_, place, bytes);
  if (cluster.sanitizer != nullptr && !(is_repeat_ && access == Access::Write))
    cluster.sanitizer->check_range(
        step_, group_, lane_, access == Access::Read ? reading_ : writing_, place, bytes, access);
}

void TransferIssuer::start(u32 bytes, std::function<void()> move) const {
  if (step_.memory.releases)
    mbarrier_->release(step_.memory, group_.share_of(LaneMask::only(lane_)));
  group_.cluster().transfers.start({.step = &step_,
                                    .thread = group_.thread_of(lane_),
                                    .move = std::move(move),
                                    .mbarrier = mbarrier_,
                                    .bytes = mbarrier_ != nullptr ? bytes : 0});
  ++group_.cluster().events;
}

void for_each_recipient(const Step& step, Group& group, unsigned lane,
                        const std::function<void(const Pointer&, const Pointer&)>& issue) {
  const Pointer destination = Pointer::of(step.addresses[0], group, lane);
  const Pointer mbarrier = Pointer::of(step.addresses[2], group, lane);
  if (!step.has(Mod::Multicast)) return issue(destination, mbarrier);
  for (const u32 rank : validator::EachLane{multicast_ranks(step, group, lane)}) {
    const auto named = static_cast<u32>(mbarrier.block_rank());
    issue(destination.in_block(rank),
          mbarrier.in_block(step.has(Mod::CtaGroup2) ? validator::in_pair_of(rank, named) : rank));
  }
}

void implement_bulk(Step& step) {
  switch (step.operation.op) {
    case Op::CpAsyncBulkCommit: step.action = commit; break;
    case Op::CpAsyncBulkWait: step.action = wait; break;
    case Op::ClusterTryCancel: step.action = try_cancel; break;
    case Op::StBulk: step.action = clear; break;
    case Op::StAsync:
    case Op::RedAsync: step.action = store; break;
    default: step.action = copy;
  }
}

}  // namespace ptxgen::cpu
