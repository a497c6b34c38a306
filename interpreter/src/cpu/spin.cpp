#include "cpu/spin.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "cpu/steering.hpp"
#include "cpu/steps/registers.hpp"
#include "isa/table.hpp"

namespace ptxgen::cpu {
namespace {

using isa::Effect;
using isa::Op;

/// Other threads of the host may be writing it.
std::byte peek(std::byte* place) { return std::atomic_ref(*place).load(std::memory_order_relaxed); }

bool is_atomic_update(const Step& step) {
  return step.operation.op == Op::Atom || step.operation.op == Op::Red;
}

bool is_mbarrier_wait(const Step& step) {
  return step.operation.op == Op::MbarrierTestWait || step.operation.op == Op::MbarrierTryWait;
}

/// Whether all that a step does shows in a snapshot, or in the accesses that it makes.
bool can_follow(const Step& step) {
  if (step.flow == Step::Flow::Jump || step.operation.op == Op::BarrierClusterArrive) return false;
  return step.is_implicit || step.operation.op == Op::St || is_atomic_update(step) ||
         is_mbarrier_wait(step) ||
         !includes(step.instruction->form->effects, Effect::WritesMemory | Effect::Asynchronous);
}

/// Where a group's lanes stand, and how its block's barriers do.
std::vector<u64> control_of(const Scheduler& scheduler) {
  const validator::Barriers& barriers = scheduler.group().block().barriers;
  std::vector<u64> control(kLanes);
  for (const Scheduler::Path& path : scheduler.paths()) {
    const bool is_held =
        path.state == Scheduler::State::AwaitsBarrier && barriers.phase(path.barrier) == path.phase;
    for (const unsigned lane : path.lanes)
      control[lane] = (u64{path.pc} + 1) << 16 | static_cast<u64>(path.state) << 1 | u64{is_held};
  }
  for (u32 barrier = 0; barrier < validator::Barriers::kCount; ++barrier)
    control.insert(control.end(), {barriers.arrived_warps(barrier), barriers.tally(barrier).ayes});
  return control;
}

std::vector<std::byte> local_memory_of(const Group& group) {
  std::vector<std::byte> bytes;
  for (const unsigned lane : group.live()) {
    const Region own = group.local_memory(lane);
    bytes.insert(bytes.end(), own.host, own.host + own.bytes);
  }
  return bytes;
}

}  // namespace

void Awaited::add(std::byte* place, u32 bytes) {
  for (std::byte* each = place; each != place + bytes; ++each)
    values_.try_emplace(each, peek(each));
}

bool Awaited::overlaps(std::byte* place, u32 bytes) const {
  return values_.lower_bound(place) != values_.lower_bound(place + bytes);
}

bool Awaited::is_unchanged() const {
  return std::all_of(values_.begin(), values_.end(),
                     [](const auto& each) { return peek(each.first) == each.second; });
}

bool Awaited::has_any(const std::function<bool(u64 address)>& test) const {
  return std::any_of(values_.begin(), values_.end(),
                     [&](const auto& each) { return test(reinterpret_cast<u64>(each.first)); });
}

Site Site::of(const Step& step, const Group& group, unsigned lane) {
  return {&step, group.block().placement.block, group.coordinates(lane)};
}

bool changes_memory(const Touch& touch, const Group& group, unsigned lane) {
  const Step& step = touch.step;
  if (touch.access == Access::Read || is_mbarrier_wait(step)) return false;
  u64 before = 0;
  if (touch.bytes > sizeof before) return true;
  for (u32 i = 0; i < touch.bytes; ++i)
    before |= static_cast<u64>(peek(touch.pointers[lane] + i)) << 8 * i;

  u64 after = 0;
  if (step.operation.op == Op::St) {
    pack(group, step.in, lane, reinterpret_cast<std::byte*>(&after), touch.bytes);
  } else if (is_atomic_update(step) && step.instruction->modifiers.width() == 1) {
    after = isa::evaluate_atomic(step.operation,
                                 touch.block != nullptr ? Space::Shared : Space::Global, before,
                                 group.get(step.in.front(), lane), group.get(step.in.back(), lane));
  } else {
    return true;
  }
  return (before ^ after) << (64 - 8 * touch.bytes) != 0;
}

SpinWatch::SpinWatch(Cluster& cluster, std::span<const Scheduler> groups)
    : cluster_(cluster),
      groups_(groups),
      trace_(groups.front().group().code()),
      outer_profiler_(cluster.profiler),
      outer_onlooker_(cluster.onlooker) {
  for (const Scheduler& scheduler : groups) {
    const Group& group = scheduler.group();
    snapshots_.push_back({control_of(scheduler),
                          local_memory_of(group),
                          {group.registers(), group.registers() + group.code().register_bytes}});
  }
  cluster.onlooker = [this](const Touch& touch, const Group& group) { note(touch, group); };
  cluster.profiler = &trace_;
}

SpinWatch::~SpinWatch() {
  if (outer_profiler_ != nullptr) outer_profiler_->merge(trace_);
  cluster_.profiler = outer_profiler_;
  cluster_.onlooker = std::move(outer_onlooker_);
}

void SpinWatch::note(const Touch& touch, const Group& group) {
  if (outer_onlooker_) outer_onlooker_(touch, group);
  const bool reads = touch.access == Access::Read || is_atomic_update(touch.step);
  const bool awaited_nothing = spin_.awaited.is_empty();
  for (const unsigned lane : touch.lanes) {
    has_changed_memory_ |= changes_memory(touch, group, lane);
    if (reads && touch.block == nullptr) spin_.awaited.add(touch.pointers[lane], touch.bytes);
  }
  // Threads that poll shared memory most likely wait for one that polls global memory.
  if (reads && (spin_.poll.step == nullptr || (awaited_nothing && touch.block == nullptr)))
    spin_.poll = Site::of(touch.step, group, touch.lanes.lowest());
}

bool SpinWatch::has_seen_work() const {
  const std::vector<Step>& steps = groups_.front().group().code().steps;
  return has_changed_memory_ || std::any_of(steps.begin(), steps.end(), [&](const Step& step) {
           return trace_.has_met(step) && !can_follow(step);
         });
}

std::optional<Spin> SpinWatch::spin() const {
  if (spin_.poll.step == nullptr) return std::nullopt;
  // The trace lacks the waits that have failed.
  const Steering steering(groups_.front().group().code(), [&](const Step& step) {
    return trace_.has_met(step) || step.flow == Step::Flow::Waits;
  });
  if (steering.depends_on_time()) return std::nullopt;

  for (std::size_t i = 0; i < groups_.size(); ++i) {
    const Group& group = groups_[i].group();
    const Snapshot& before = snapshots_[i];
    if (control_of(groups_[i]) != before.control || local_memory_of(group) != before.local_memory)
      return std::nullopt;
    for (const Scheduler::Path& path : groups_[i].paths()) {
      for (const auto& [offset, bytes] : steering.registers_at(path.pc)) {
        if (std::memcmp(group.registers() + offset, &before.registers[offset], bytes) != 0)
          return std::nullopt;
      }
    }
  }
  return spin_;
}

}  // namespace ptxgen::cpu
