// cp.async.
#include <fmt/format.h>

#include <algorithm>

#include "cpu/inspect/sanitizer.hpp"
#include "cpu/steps/mbarriers.hpp"
#include "cpu/steps/steps.hpp"

namespace ptxgen::cpu {
namespace {

using isa::Op;

/// Notes how many bytes each lane reads, and returns those that read fewer than they write.
LaneMask take_source_sizes(const Step& step, Group& group, AsyncCopies::Batch& batch) {
  batch.bytes_read.fill(static_cast<u8>(batch.bytes));
  if (step.in.empty()) return {};
  const Slot sizes = step.in[0];
  if (sizes.bits == 1) {
    const LaneMask ignoring = batch.lanes & group.predicate(sizes);
    for (const unsigned lane : ignoring) batch.bytes_read[lane] = 0;
    return ignoring;
  }
  const u32* row = group.words(sizes);
  if (!sizes.uniform && std::count(row, row + group.width(), batch.bytes) == group.width())
    return {};
  LaneMask partial;
  for (const unsigned lane : batch.lanes) {
    const auto size = static_cast<u32>(group.get(sizes, lane));
    if (size > batch.bytes)
      group.fault(step, lane, fmt::format("it reads {} bytes for a copy of {}", size, batch.bytes));
    if (size != batch.bytes) partial |= LaneMask::only(lane);
    batch.bytes_read[lane] = static_cast<u8>(size);
  }
  return partial;
}

void start(const Step& step, Group& group, LaneMask lanes) {
  AsyncCopies::Batch& batch = group.async_copies().start();
  batch.lanes = lanes;
  batch.bytes = step.number;
  if (Sanitizer* sanitizer = group.sanitizer()) sanitizer->begin_copies(step, group, batch);
  const LaneMask partial = take_source_sizes(step, group, batch);
  locate(step, step.addresses[1], group, lanes - partial, batch.bytes, Access::Read, batch.from);
  for (const unsigned lane : partial) {
    const u32 size = batch.bytes_read[lane];
    if (size != 0)
      batch.from[lane] =
          locate_one(step, step.addresses[1], group, lane, size, batch.bytes, Access::Read);
  }
  // Nothing waits for the copy yet, so memory has time to answer.
  for (const unsigned lane : (lanes - partial) & LaneMask::of_each_warp(0x1111'1111))
    __builtin_prefetch(batch.from[lane], 0, 2);
  batch.is_whole = !partial;
  locate(step, step.addresses[0], group, lanes, batch.bytes, Access::Write, batch.to);
}

void commit(const Step& step, Group& group, LaneMask lanes) {
  group.async_copies().commit(lanes);
  group.order_by(step, lanes);
}

void wait(const Step& step, Group& group, LaneMask lanes) {
  group.async_copies().wait(lanes, step.number);
  group.order_by(step, lanes);
}

void wait_for_all(const Step& step, Group& group, LaneMask lanes) {
  group.async_copies().commit(lanes);
  wait(step, group, lanes);
}

void arrive_when_done(const Step& step, Group& group, LaneMask lanes) {
  const auto pointer_of = [&](unsigned lane) {
    return Pointer::of(step.addresses[0], group, lane);
  };
  while (lanes) {
    const unsigned first = lanes.lowest();
    LaneMask alike;
    for (const unsigned lane : lanes) {
      if (pointer_of(lane).at == pointer_of(first).at) alike |= LaneMask::only(lane);
    }
    lanes -= alike;
    validator::Mbarrier& mbarrier = mbarrier_at(step, pointer_of(first), group, first);
    mbarrier.release_issued(validator::Queue::Copies, group.share_of(alike));
    if (!step.has(isa::Mod::Noinc)) mbarrier.raise_pending(alike.count());
    AsyncCopies* copies = &group.async_copies();
    group.cluster().transfers.start(
        {.step = &step,
         .thread = group.thread_of(first),
         .move = [copies, alike,
                  started = copies->started()] { copies->finish_first(started, alike); },
         .mbarrier = &mbarrier,
         .arrivals = alike.count()});
    ++group.cluster().events;
  }
}

}  // namespace

void implement_copy(Step& step) {
  switch (step.operation.op) {
    case Op::CpAsync: step.action = start; break;
    case Op::CpAsyncCommit: step.action = commit; break;
    case Op::CpAsyncWait: step.action = wait; break;
    case Op::CpAsyncWaitAll: step.action = wait_for_all; break;
    default: step.action = arrive_when_done;
  }
}

}  // namespace ptxgen::cpu
