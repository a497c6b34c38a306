// Which lanes run next. Within a warp the lowest path runs first and paths that meet merge, so
// structured code reconverges. Warps take turns whenever one waits, or has looped for a while.
#include <algorithm>

#include "isa/specials.hpp"
#include "simulation/address_map.hpp"
#include "simulation/machine.hpp"

namespace ptxgen::validator {
namespace {

using isa::Op;
using End = Outcome::End;

/// The turns of a loop after which a warp lets the others run.
constexpr int kFullTank = 32;
/// A wait that fails is not yet stuck: the kernel may have other things to try.
constexpr int kIdleRounds = 8;

Taint taint_of(isa::Special special) {
  using enum isa::Special;
  if (special == Ctaid || special == Clusterid) return kBlockIndex;
  if (special == Nctaid || special == Nclusterid) return kBlockIndex | kParameter;
  const bool is_of_shape = special <= Warpid || (special >= LanemaskEq && special <= LanemaskGt) ||
                           (special >= ClusterCtaid && special <= IsExplicitCluster);
  return is_of_shape ? 0 : kData;
}

}  // namespace

Machine::Machine(const Setting& setting, const Trial& trial)
    : setting_(setting),
      facts_(setting.facts),
      steps_(facts_.program.steps),
      inputs_(facts_.program, setting.slice, setting.shape, trial),
      outcome_{trial},
      warps_per_block_(static_cast<u32>(ceil_div<u64>(setting.shape.block.volume(), kWarpLanes))),
      warps_(warps_per_block_ * setting.shape.cluster.volume()),
      order_(static_cast<u32>(setting.shape.cluster.volume()), warps_per_block_),
      cluster_barrier_(
          static_cast<u32>(warps_.size()),
          static_cast<u32>(setting.shape.block.volume() * setting.shape.cluster.volume()), &order_),
      shadow_(kBlockStride * setting.shape.cluster.volume(), Shadow::Finds::First) {
  blocks_.resize(setting.shape.cluster.volume(), {Barriers(warps_per_block_, &order_)});
  has_fence_ = std::any_of(steps_.begin(), steps_.end(), [](const Step& step) {
    return step.memory.act == MemoryEffects::Act::Fence;
  });
  outcome_.activity.resize(steps_.size());
  for (u32 index = 0; index < warps_.size(); ++index) start_warp(index);
}

bool Machine::can_hold(const Facts& facts, const Shape& shape) {
  constexpr u64 kMostWarpSteps = u64{1} << 21;
  const Program& program = facts.program;
  const u64 warps = ceil_div<u64>(shape.block.volume(), kWarpLanes) * shape.cluster.volume();
  return warps * (program.registers.size() + program.steps.size()) <= kMostWarpSteps &&
         program.dynamic_shared_offset + facts.module.target.shared_bytes_per_block() +
                 kReservedSharedBytes <=
             kBlockStride;
}

void Machine::start_warp(u32 index) {
  const Program& program = facts_.program;
  Warp& warp = warps_[index];
  const u32 first_thread = index % warps_per_block_ * kWarpLanes;
  warp.index = index;
  warp.rank = index / warps_per_block_;
  warp.live = first_lanes(static_cast<u32>(setting_.shape.block.volume()) - first_thread);
  warp.registers.resize(setting_.slice.slots);
  warp.visits.resize(steps_.size());
  if (!setting_.slice.mma_uses.empty()) warp.mma_registers.restart(program.registers.size());
  warp.stack_top.fill(program.local_bytes);
  warp.register_count = registers_at_launch();
  add(warp, {0, warp.live});
  outcome_.work += setting_.slice.slots / 4 + steps_.size() / 16;

  for (u32 i = 0; i < program.registers.size(); ++i) {
    const Register& reg = program.registers[i];
    if (reg.kind == Register::Kind::Variable || setting_.slice.slot_of[i] == kNone) continue;
    Value& fixed = value(warp, i);
    fixed.taints = {};
    fixed.bits.fill(reg.value +
                    (reg.kind == Register::Kind::Symbol ? address_of(program, reg.index) : 0));
    if (reg.kind == Register::Kind::Symbol && program.objects[reg.index].space() == Space::Shared)
      fixed.bits.fill(fixed.bits[0] + (u64{warp.rank} << kRankShift));
    if (reg.kind != Register::Kind::Special) continue;
    const auto special = static_cast<isa::Special>(reg.index);
    for (u32 lane = 0; lane < kWarpLanes; ++lane)
      fixed.set(lane, inputs_.special(special, reg.value, warp.rank, first_thread + lane),
                taint_of(special));
    // A cooperative launch puts a pointer in the environment registers.
    if (special == isa::Special::Envreg) fixed.bits.fill(kWarpLanes);
    if (special >= isa::Special::ReservedSmemOffsetBegin &&
        special <= isa::Special::ReservedSmemOffset)
      fixed.bits.fill(program.dynamic_shared_offset + shared_limit_ +
                      (u64{warp.rank} << kRankShift));
    fixed.find_uniformity();
  }
}

Outcome Machine::run() && {
  work_at_last_discovery_ = outcome_.work;
  for (int idle = 0; !has_ended_;) {
    const u64 events = events_;
    for (Warp& warp : warps_) run_warp(warp);
    if (std::all_of(warps_.begin(), warps_.end(), [](const Warp& warp) { return warp.live == 0; }))
      break;
    idle = events_ != events || land_tensor_copies() ? 0 : idle + 1;
    if (idle == kIdleRounds) report_deadlock();
  }
  if (!has_ended_) {
    for (const Guests::Visit& visit : guests_.untimely_visits()) report_late_visit(visit);
    weigh_misuse(tensor_memory_.find_leak(), 0);
  }
  sum_up();
  outcome_.parameters = inputs_.parameters();
  return std::move(outcome_);
}

void Machine::end(End how, u32 pc) {
  if (has_ended_) return;
  has_ended_ = true;
  outcome_.end = how;
  outcome_.last_step = pc;
}

void Machine::sum_up() {
  for (const Warp& warp : warps_) {
    for (std::size_t pc = 0; pc < steps_.size(); ++pc) {
      Outcome::Activity& activity = outcome_.activity[pc];
      activity.threads += count_lanes(warp.visits[pc].lanes);
      activity.most_by_a_warp = std::max(activity.most_by_a_warp, warp.visits[pc].count);
    }
  }
  outcome_.forks_on_own_data = !own_forks_.empty();
  if (sees_all_writes_) outcome_.reads_of_nothing = shared_.reads_of_nothing();
  u64 declared = 0;
  u64 written = 0;
  for (const Object& object : facts_.program.objects) {
    if (object.space() != Space::Shared) continue;
    declared += object.variable->bytes();
    written += shared_.written_bytes(static_cast<u32>(object.offset),
                                     static_cast<u32>(object.variable->bytes()));
  }
  outcome_.fills_arrays = !sees_all_writes_ || declared == 0 || 2 * written > declared;
}

void Machine::add(Warp& warp, Path path) const {
  if (path.lanes == 0) return;
  path.pc = setting_.slice.next[path.pc];
  for (Path& other : warp.paths) {
    if (other.pc == path.pc && other.state == path.state && other.barrier == path.barrier) {
      other.lanes |= path.lanes;
      return;
    }
  }
  warp.paths.push_back(path);
}

void Machine::run_warp(Warp& warp) {
  using State = Path::State;
  for (const Path& path : std::exchange(warp.paths, {})) {
    if (path.state == State::AwaitsBarrier &&
        blocks_[warp.rank].barriers.phase(path.barrier) != path.phase) {
      leave_barrier(warp, path);
    } else {
      add(warp, path.state == State::Paused ? Path{path.pc, path.lanes} : path);
    }
  }
  fuel_ = kFullTank;
  while (!has_ended_) {
    auto lowest = warp.paths.end();
    u32 stop = kNone;
    for (auto path = warp.paths.begin(); path != warp.paths.end(); ++path) {
      if (path->state != State::Ready) continue;
      if (lowest != warp.paths.end()) stop = std::min(stop, std::max(path->pc, lowest->pc));
      if (lowest == warp.paths.end() || path->pc < lowest->pc) lowest = path;
    }
    if (lowest == warp.paths.end()) return;
    const Path path = *lowest;
    warp.paths.erase(lowest);
    follow(warp, path.pc, path.lanes, stop);
  }
}

void Machine::record(Warp& warp, u32 pc, u32 lanes) {
  Visits& visits = warp.visits[pc];
  if (visits.count++ == 0) work_at_last_discovery_ = outcome_.work;
  visits.lanes |= lanes;
  outcome_.activity[pc].total += count_lanes(lanes);
}

void Machine::follow(Warp& warp, u32 pc, u32 lanes, u32 stop) {
  using State = Path::State;
  for (; pc < stop && !has_ended_; pc = setting_.slice.next[pc + 1]) {
    if (++outcome_.work > setting_.budget ||
        outcome_.work - work_at_last_discovery_ > setting_.patience * warps_.size())
      return end(End::Tired, pc);
    const Step& step = steps_[pc];
    outcome_.activity[pc].is_seen = true;
    if (setting_.slice.is_fork[pc]) note_fork(warp, pc, lanes);
    u32 active = lanes;
    if (step.guard) {
      active &= predicate(warp, step.guard);
      const Taint taint = value(warp, step.guard.reg).taints.of(lanes);
      outcome_.taints_seen |= taint;
      outcome_.is_limited_by_inputs |=
          (taint & (kParameter | kData)) != 0 && (taint & kBlockIndex) == 0;
      if ((taint & kData) != 0) warp.steered_by_data |= lanes;
      for (const u32 lane : EachLane{lanes}) warp.trails[lane].test = pc;
      if (active == 0) continue;
    }
    record(warp, pc, active);
    if (setting_.slice.is_watched(pc)) watch_mma_registers(warp, pc, active);

    if (!step.targets.empty()) {
      branch(warp, pc, active);
    } else if (step.op() == Op::Exit) {
      retire(warp, active);
    } else if (is_meeting(step)) {
      add(warp, {pc, active, State::AwaitsWarp});
      hold_meetings(warp);
    } else if (const Progress progress = execute(warp, pc, active); progress != Progress::Goes) {
      outcome_.activity[pc].total -= count_lanes(active);
      add(warp, {progress == Progress::Yields ? pc + 1 : pc, active, State::Paused});
    } else {
      continue;
    }
    if (lanes != active) add(warp, {pc + 1, lanes & ~active});
    return;
  }
  add(warp, {pc, lanes});
}

void Machine::branch(Warp& warp, u32 pc, u32 lanes) {
  const Step& step = steps_[pc];
  while (lanes != 0) {
    u64 choice = 0;
    u32 alike = lanes;
    if (step.op() == Op::BrxIdx) {
      choice = get(warp, step.in[0], lowest_lane(lanes)) & kLow32;
      for (const u32 lane : EachLane{lanes})
        alike &= ~(u32{(get(warp, step.in[0], lane) & kLow32) != choice} << lane);
      if (choice >= step.targets.size()) return end(End::Rejected, pc);
    }
    const u32 target = step.targets[choice];
    const bool yields = target <= pc && --fuel_ < 0;
    if (yields) {
      fuel_ = kFullTank;
      ++events_;
    }
    add(warp, {target, alike, yields ? Path::State::Paused : Path::State::Ready});
    lanes &= ~alike;
  }
}

void Machine::retire(Warp& warp, u32 lanes) {
  Block& block = blocks_[warp.rank];
  for (const u32 lane : EachLane{lanes}) note_exit(warp, lane);
  check_skipped_barriers(warp.rank);
  guests_.note_exit({warp.index, lanes});
  warp.live &= ~lanes;
  block.barriers.retire({warp.index, lanes}, warp.live == 0);
  cluster_barrier_.retire({warp.index, lanes});
  ++events_;
  hold_meetings(warp);
}

/// An instruction that the table lacks, or a call that was not inlined, is harmless unless it may
/// synchronise. One that has a result, or works on a surface, is taken not to.
void Machine::meet_unknown(u32 pc) {
  const Step& step = steps_[pc];
  if (step.is_foreign()) {
    if (step.out.empty() && !step.instruction->spelling.starts_with("su")) end(End::Blinded, pc);
    return;
  }
  const ir::Function* callee = facts_.module.function(isa::parts_of_call(*step.instruction).callee);
  if (callee != nullptr && !callee->has_body) {
    const bool is_system_call =
        callee->name == "vprintf" || callee->name == "malloc" || callee->name == "free";
    return is_system_call ? void() : end(End::Blinded, pc);
  }
  outcome_.skipped_call = pc;
  if (facts_.calls_may_synchronize) end(End::Blinded, pc);
}

Machine::Progress Machine::execute(Warp& warp, u32 pc, u32 lanes) {
  const Step& step = steps_[pc];
  const Lanes who{warp.index, lanes};
  if (step.op() == Op::WgmmaWait && !has_warpgroup_issued(warp)) return Progress::Retries;
  if (step.memory.act != MemoryEffects::Act::None) {
    const bool has_groups = step.memory.act == MemoryEffects::Act::Wait;
    order_.perform(step.memory, who, has_groups ? static_cast<u32>(get(warp, step.in[0], 0)) : 0);
    return Progress::Goes;
  }
  switch (step.op()) {
    case Op::Ld:
    case Op::Ldu:
    case Op::St:
    case Op::Atom:
    case Op::Red: access_memory(warp, pc, lanes); break;
    case Op::CpAsync: copy_async(warp, pc, lanes); break;
    case Op::CpAsyncBulk:
    case Op::CpAsyncBulkTensor:
    case Op::CpReduceAsyncBulk:
    case Op::CpReduceAsyncBulkTensor:
    case Op::ClusterTryCancel:
    case Op::StAsync:
    case Op::RedAsync:
      for (const u32 lane : EachLane{lanes}) copy_bulk(warp, pc, lane);
      break;
    case Op::StBulk:
      for (const u32 lane : EachLane{lanes}) clear_range(warp, pc, lane);
      break;
    case Op::Tcgen05Cp:
    case Op::Tcgen05Mma:
      for (const u32 lane : EachLane{lanes}) use_tensor_memory(warp, pc, 1U << lane);
      break;
    case Op::Tcgen05Commit:
      for (const u32 lane : EachLane{lanes}) commit_tensor_ops(warp, pc, lane);
      break;
    case Op::WgmmaFence: warp.mma_registers.fence(); break;
    case Op::BarrierClusterArrive:
      cluster_barrier_.arrive(step.memory, who);
      ++events_;
      break;
    case Op::BarrierClusterWait:
      if (!cluster_barrier_.try_wait(who)) return Progress::Retries;
      guests_.note_wait(who, cluster_barrier_);
      break;
    case Op::Alloca:
    case Op::Stacksave:
    case Op::Stackrestore: move_stack(warp, pc, lanes); break;
    case Op::Trap:
    case Op::Brkpt: end(End::Rejected, pc); break;
    default:
      if (step.address(isa::Purpose::Mbarrier) != nullptr) return use_mbarrier(warp, pc, lanes);
      if (step.is_foreign() || step.op() == Op::Call) meet_unknown(pc);
      if (is_needed(pc)) compute(warp, pc, lanes);
  }
  return Progress::Goes;
}

}  // namespace ptxgen::validator
