#include "cpu/inspect/doubts/doubts.hpp"

#include "isa/table.hpp"
#include "ordering/mma_operands.hpp"

namespace ptxgen::cpu {
namespace {

using isa::Effect;
using isa::Op;
using validator::EachLane;
using validator::kAllLanes;

constexpr u64 kEveryBit = ~u64{0};
constexpr const char* kIsStored = "is stored";

u64 low_bits(unsigned count) { return count >= 64 ? kEveryBit : (u64{1} << count) - 1; }

/// Whether a step's results are all that comes of its sources.
bool only_computes(const Step& step) {
  return step.flow == Step::Flow::Straight &&
         !includes(step.instruction->form->effects, Effect::ReadsMemory | Effect::WritesMemory |
                                                        Effect::OrdersMemory | Effect::ControlFlow);
}

/// The step at which both sides of a branch meet again, if they only compute until then: they
/// change nothing but the thread's own registers and local memory.
std::optional<u32> end_of_choice(std::span<const Step> steps, u32 branch) {
  constexpr u32 kLongestChoice = 4096;
  u32 end = branch + 1;
  for (u32 pc = branch; pc < end; ++pc) {
    const Step& step = steps[pc];
    if (step.flow == Step::Flow::Branch) {
      if (step.number <= branch || step.number > branch + kLongestChoice) return std::nullopt;
      end = std::max(end, step.number);
      continue;
    }
    const bool is_private =
        !step.is_implicit &&
        (only_computes(step) || (step.operation.op == Op::Ld && !step.is_strong()) ||
         (step.operation.op == Op::St && step.addresses[0].space == Space::Local));
    if (!is_private) return std::nullopt;
  }
  return end;
}

}  // namespace

bool Doubts::can_follow(const Step& step) {
  const Op op = step.operation.op;
  return op == Op::Ld || op == Op::Ldu || op == Op::Ldmatrix || op == Op::WmmaLoadA ||
         op == Op::WmmaLoadB || op == Op::WmmaLoadC;
}

void Doubts::clear() {
  registers_.clear();
  local_bytes_.clear();
  choosing_ = 0;
}

u32 Doubts::lanes_of(Slot slot) const {
  const auto found = slot ? registers_.find(slot.offset) : registers_.end();
  return found != registers_.end() ? found->second.lanes : 0;
}

Doubt Doubts::of(Slot slot, unsigned lane) const {
  const auto found = slot ? registers_.find(slot.offset) : registers_.end();
  return found != registers_.end() ? found->second.doubts[lane] : Doubt{};
}

void Doubts::set(Slot slot, unsigned lane, Doubt doubt) {
  doubt.bits &= low_bits(slot.bits);
  if (!doubt) return forget(slot, 1U << lane);
  Register& reg = registers_[slot.offset];
  reg.lanes |= 1U << lane;
  reg.doubts[lane] = std::move(doubt);
}

void Doubts::raise(Slot slot, unsigned lane, u64 bits, const Cause& cause) {
  const Doubt old = of(slot, lane);
  set(slot, lane, {old.bits | bits, old ? old.cause : cause});
}

void Doubts::forget(Slot slot, u32 lanes) {
  const auto found = slot ? registers_.find(slot.offset) : registers_.end();
  if (found == registers_.end()) return;
  Register& reg = found->second;
  for (const u32 lane : EachLane{reg.lanes & lanes}) reg.doubts[lane] = {};
  if ((reg.lanes &= ~lanes) == 0) registers_.erase(found);
}

void Doubts::finish(const Step& step, u32 lanes, const Results& results) {
  for (const Slot slot : step.in) forget(slot, slot.is_last_use ? lanes : 0);
  for (std::size_t i = 0; i < step.out.size(); ++i) {
    forget(step.out[i], lanes);
    if (results.empty() || step.out[i].is_last_use) continue;
    for (const u32 lane : EachLane{lanes}) {
      if (results[i][lane]) set(step.out[i], lane, results[i][lane]);
    }
  }
}

std::optional<Doubts::Use> Doubts::find_use(const Step& step, std::span<const Slot> slots,
                                            u32 lanes, const char* how) const {
  for (const Slot slot : slots) {
    if (const u32 doubtful = lanes_of(slot) & lanes)
      return Use{of(slot, validator::lowest_lane(doubtful)).cause, &step, how};
  }
  return std::nullopt;
}

std::optional<Doubts::Use> Doubts::follow(const Step& step, Group& group, LaneMask lanes) {
  if (step.is_implicit) return std::nullopt;
  const auto pc = static_cast<u32>(&step - group.code().steps.data());
  for (const u32 lane : EachLane{choosing_ & lanes.warp(0)})
    choosing_ &= ~(u32{pc >= ends_of_choices_[lane]} << lane);
  const u32 present = lanes.warp(0) & ~choosing_;
  const u32 active = step.guard ? present & group.predicate(step.guard).warp(0) : present;
  if (only_computes(step)) {
    const u32 undecided = lanes_of(step.guard) & present;
    u32 doubtful = 0;
    for (const Slot slot : step.in) doubtful |= lanes_of(slot) & active;
    Results results((doubtful | undecided) != 0 ? step.out.size() : 0);
    for (const u32 lane : EachLane{results.empty() ? 0 : doubtful})
      compute(step, group, lane, results);
    for (auto& result : results) {
      for (const u32 lane : EachLane{undecided}) result[lane].absorb(of(step.guard, lane));
    }
    finish(step, active | undecided, results);
    return std::nullopt;
  }

  if (auto use = find_use(step, {&step.guard, 1}, present, kDecides))
    return begin_choice(group.code().steps, pc, lanes_of(step.guard) & present) ? std::nullopt
                                                                                : use;
  if (is_computed_by_warp(step)) return std::nullopt;
  const Op op = step.operation.op;
  if (op == Op::Call || op == Op::Ret) return begin_jump(step, group, active);
  const bool moves_tiles = op == Op::Ldmatrix || op == Op::Stmatrix;
  const u32 addressing =
      moves_tiles
          ? validator::first_lanes(8 * static_cast<u32>(step.instruction->modifiers.width()))
          : kAllLanes;
  for (const Address& address : step.addresses) {
    if (auto use = find_use(step, {&address.base, 1}, active & addressing, "makes an address"))
      return use;
  }
  const u32 carried = op == Op::St ? carry_store(step, group, active) : 0;
  const bool stores = includes(step.instruction->form->effects, Effect::WritesMemory);
  if (auto use = find_use(step, step.in, active & ~carried, stores ? kIsStored : "is used"))
    return use;
  // Doubtful accumulators stay so, unless the wgmma is told to ignore them.
  const bool accumulates =
      op == Op::Wgmma &&
      group.get(step.in[validator::MmaOperands(*step.instruction).index_of_b() + 1], 0) != 0;
  if (!accumulates) finish(step, active);
  if (op == Op::Ld) load_locally(step, group, active);
  return std::nullopt;
}

bool Doubts::begin_choice(std::span<const Step> steps, u32 branch, u32 lanes) {
  const std::optional<u32> end =
      steps[branch].flow == Step::Flow::Branch ? end_of_choice(steps, branch) : std::nullopt;
  if (!end) return false;
  for (const u32 lane : EachLane{lanes}) {
    ends_of_choices_[lane] = *end;
    const Cause cause = of(steps[branch].guard, lane).cause;
    for (const Step& step : steps.subspan(branch, *end - branch)) {
      for (const Slot slot : step.out) raise(slot, lane, kEveryBit, cause);
    }
  }
  choosing_ |= lanes;
  return true;
}

}  // namespace ptxgen::cpu
