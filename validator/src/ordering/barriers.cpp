#include "ordering/barriers.hpp"

#include <algorithm>
#include <span>
#include <utility>

namespace ptxgen::validator {

u32 Barriers::expected_warps(u32 barrier) const {
  const State& state = states_[barrier];
  return state.expected == warps_ ? live_warps_ + state.exited : state.expected;
}

void Barriers::restart() {
  live_warps_ = warps_;
  for (State& state : std::span(states_).first(std::exchange(used_, 0))) {
    state.arrived = state.expected = state.passers = state.exited = 0;
    state.phase = 0;
    state.current = state.last = {};
    state.waiting.clear();
    if (order_ != nullptr) state.clock.clear();
  }
  if (order_ != nullptr) departed_.clear();
}

void Barriers::arrive_plainly(u32 barrier, u32 warps) {
  used_ = std::max(used_, barrier + 1);
  states_[barrier].expected = warps_;
  states_[barrier].arrived += warps;
  open_if_full(barrier);
}

void Barriers::arrive(u32 barrier, const Arrival& arrival) {
  used_ = std::max(used_, barrier + 1);
  State& state = states_[barrier];
  state.expected = arrival.warps.value_or(warps_);
  ++state.arrived;
  state.passers |= u32{!arrival.waits} << arrival.lanes.warp % warps_;
  state.current.threads += count_lanes(arrival.lanes.mask);
  state.current.ayes += count_lanes(arrival.ayes);
  if (order_ != nullptr) {
    order_->release(arrival.lanes, state.clock);
    if (arrival.waits) state.waiting.push_back(arrival.lanes);
  }
  open_if_full(barrier);
}

void Barriers::retire(Lanes lanes, bool is_last_of_warp) {
  if (order_ != nullptr) order_->release(lanes, departed_);
  if (!is_last_of_warp) return;
  --live_warps_;
  for (u32 barrier = 0; barrier < used_; ++barrier) {
    states_[barrier].exited += states_[barrier].passers >> lanes.warp % warps_ & 1;
    open_if_full(barrier);
  }
}

void Barriers::open_if_full(u32 barrier) {
  State& state = states_[barrier];
  if (state.arrived == 0 || state.arrived < expected_warps(barrier)) return;
  state.arrived = state.passers = state.exited = 0;
  state.last = std::exchange(state.current, {});
  ++state.phase;
  if (order_ == nullptr) return;
  if (state.expected == warps_) state.clock.join(departed_);
  for (const Lanes lanes : state.waiting) order_->acquire(lanes, state.clock);
  state.waiting.clear();
  state.clock.clear();
}

void ClusterBarrier::arrive(const MemoryEffects& arrival, Lanes lanes) {
  if (order_ != nullptr) {
    order_->offer(arrival, lanes, Scope::Cluster, arriving_);
    if (!arrival.releases) order_->release(lanes, passing_);
  }
  count_ += count_lanes(lanes.mask & ~arrived_[lanes.warp]);
  arrived_[lanes.warp] |= lanes.mask;
  may_wait_[lanes.warp] |= lanes.mask;
  open_if_full();
}

bool ClusterBarrier::try_wait(Lanes lanes) {
  if (((arrived_[lanes.warp] | ~may_wait_[lanes.warp]) & lanes.mask) != 0) return false;
  may_wait_[lanes.warp] &= ~lanes.mask;
  if (order_ != nullptr) order_->acquire(lanes, completed_);
  return true;
}

void ClusterBarrier::retire(Lanes lanes) {
  if (order_ != nullptr) order_->release(lanes, arriving_);
  live_ -= count_lanes(lanes.mask);
  count_ -= count_lanes(lanes.mask & arrived_[lanes.warp]);
  arrived_[lanes.warp] &= ~lanes.mask;
  open_if_full();
}

void ClusterBarrier::open_if_full() {
  if (count_ == 0 || count_ < live_) return;
  count_ = 0;
  std::fill(arrived_.begin(), arrived_.end(), 0);
  if (order_ == nullptr) return;
  completed_ = arriving_;
  passed_.join(passing_.seen);
  passed_.join(passing_.consumed);
}

Mbarrier::Counts::Counts(const MemoryEffects& effects, u32 operand)
    : arrivals(!effects.counting.arrives        ? 0
               : effects.counting.expects_bytes ? 1
                                                : operand),
      bytes(effects.counting.expects_bytes     ? s64{operand}
            : effects.counting.completes_bytes ? -s64{operand}
                                               : 0),
      drops(effects.counting.drops) {}

Mbarrier::Mbarrier(u32 count, u32 block, u32 offset, Order* order)
    : order_(order),
      block_(block),
      reporting_(order != nullptr ? &order->reporting_to(block, offset) : nullptr),
      count_(count),
      arrivals_(count) {}

void Mbarrier::release(const MemoryEffects& arrival, Lanes lanes) {
  if (order_ == nullptr) return;
  const bool is_near = order_->block_of(lanes.warp) == block_;
  order_->offer(arrival, lanes, is_near ? Scope::Block : Scope::Cluster,
                is_near ? arriving_.near : arriving_.far);
  if (arrival.releases) order_->consume(lanes, arriving_.near);
}

void Mbarrier::release_issued(Queue queue, Lanes lanes) {
  if (order_ != nullptr) order_->release_issued(queue, lanes, arriving_.near);
}

void Mbarrier::acquire(const MemoryEffects& wait, Lanes lanes) const {
  if (order_ == nullptr) return;
  order_->observe(wait, lanes, Scope::Block, completed_.near);
  if (!completed_.far.seen.is_empty()) order_->observe(wait, lanes, Scope::Cluster, completed_.far);
}

void Mbarrier::add(const Counts& counts) {
  if (counts.bytes != 0) expect_bytes(counts.bytes);
  if (counts.drops) count_ -= std::min(count_, counts.arrivals);
  if (counts.arrivals != 0) arrive(counts.arrivals);
}

void Mbarrier::arrive(u32 arrivals) {
  arrivals_ -= arrivals;
  advance_if_done();
}

void Mbarrier::expect_bytes(s64 bytes) {
  bytes_ += bytes;
  advance_if_done();
}

void Mbarrier::advance_if_done() {
  if (arrivals_ != 0 || bytes_ != 0) return;
  if (order_ != nullptr) {
    arriving_.near.seen.raise(reporting_->agent, reporting_->time++);
    completed_ = arriving_;
  }
  arrivals_ = count_;
  ++phase_;
}

}  // namespace ptxgen::validator
