// Steps that wait for other lanes of the warp, and the block's barriers.
#include <algorithm>

#include "simulation/machine.hpp"

namespace ptxgen::validator {
namespace {

using isa::Mod;
using isa::Op;
using isa::Purpose;

constexpr u32 kRegistersPerSm = 65536;
constexpr u32 kMaxRegisters = 256;

/// Whether PTX requires the whole block to execute this very instruction.
bool needs_whole_block(const Step& step) {
  return (step.op() == Op::Bar || step.has(Mod::Aligned)) &&
         step.operand(Purpose::Count) == nullptr;
}

/// The operand on which the lanes of a meeting agree, if there is one.
const Operand* agreed_operand(const Step& step) {
  return step.operand(step.is_barrier() ? Purpose::BarrierId : Purpose::MemberMask);
}

bool can_meet(const Step& a, const Step& b) {
  if (a.is_barrier()) return b.is_barrier();
  return agreed_operand(a) != nullptr ? a.op() == b.op() : &a == &b;
}

}  // namespace

bool Machine::is_meeting(const Step& step) {
  return agreed_operand(step) != nullptr || step.op() == Op::Setmaxnreg || step.op() == Op::Shfl ||
         step.op() == Op::Vote ||
         (includes(step.effects, isa::Effect::WarpCollective) &&
          step.op() != Op::TensormapCpFenceproxy &&
          includes(step.effects, isa::Effect::ReadsMemory | isa::Effect::WritesMemory));
}

u32 Machine::invited_by(Warp& warp, const Step& step, u32 lane) const {
  if (const Operand* members = step.operand(Purpose::MemberMask))
    return static_cast<u32>(get(warp, *members, lane));
  // Without a mask, a shuffle or a vote is among whoever is there.
  return step.op() == Op::Shfl || step.op() == Op::Vote ? 1U << lane : kAllLanes;
}

void Machine::hold_meetings(Warp& warp) {
  // A meeting only takes lanes out of waiting paths and adds other paths, so indices stay good.
  for (std::size_t i = 0; i < warp.paths.size() && !has_ended_; ++i) {
    if (warp.paths[i].state != Path::State::AwaitsWarp) continue;
    const Step& step = steps_[warp.paths[i].pc];
    for (u32 untried = warp.paths[i].lanes; untried != 0;)
      untried &= ~try_meeting(warp, step, lowest_lane(untried));
  }
  std::erase_if(warp.paths, [](const Path& path) { return path.lanes == 0; });
}

/// Holds the meeting that a waiting lane has come to, if all are there. Returns those who are.
u32 Machine::try_meeting(Warp& warp, const Step& step, u32 lane) {
  const auto agreed = [&](const Step& at, u32 each) {
    const Operand* operand = agreed_operand(at);
    return operand != nullptr ? static_cast<u32>(get(warp, *operand, each)) : 0;
  };
  const u32 own = agreed(step, lane);
  std::vector<Path> parties;
  u32 present = 0;
  for (const Path& path : warp.paths) {
    const Step& other = steps_[path.pc];
    if (path.state != Path::State::AwaitsWarp || path.lanes == 0 || !can_meet(step, other))
      continue;
    u32 lanes = path.lanes;
    if (const Operand* operand = agreed_operand(other)) {
      const Value& values = value(warp, operand->reg);
      for (const u32 each : EachLane{lanes})
        lanes &= ~(u32{static_cast<u32>(values.bits[each]) != own} << each);
    }
    if (lanes != 0) parties.push_back({path.pc, lanes});
    present |= lanes;
  }
  const u32 invited = invited_by(warp, step, lane);
  if (!has_lane(invited, lane)) end(Outcome::End::Rejected, parties.front().pc);
  if ((invited & warp.live & ~present) != 0 || has_ended_) return present;

  for (Path& path : warp.paths) path.lanes &= ~present;
  Path after = hold(warp, parties);
  for (const Path& party : parties) {
    after.pc = party.pc + (after.state == Path::State::Ready ? 1 : 0);
    after.lanes = party.lanes;
    add(warp, after);
  }
  return present;
}

Machine::Path Machine::hold(Warp& warp, Parties parties) {
  const u32 pc = parties.front().pc;
  u32 lanes = 0;
  for (const Path& party : parties) lanes |= party.lanes;
  order_.perform(steps_[pc].memory, {warp.index, lanes});
  switch (steps_[pc].op()) {
    case Op::Bar:
    case Op::Barrier: return arrive_at_barrier(warp, parties);
    case Op::Setmaxnreg:
      return {.state = set_register_count(warp, pc) ? Path::State::Ready : Path::State::Paused};
    case Op::BarWarp:
      warp.tallied_bytes.clear();
      order_.sync_warp(
          {warp.index, lanes & invited_by(warp, steps_[pc], lowest_lane(parties.front().lanes))});
      break;
    case Op::Ldmatrix:
    case Op::Stmatrix: move_tiles(warp, pc, lanes); break;
    case Op::Wgmma: multiply(warp, pc, lanes); break;
    case Op::Tcgen05Alloc:
    case Op::Tcgen05Dealloc:
    case Op::Tcgen05Relinquish: manage_tensor_memory(warp, pc, lanes); break;
    case Op::Tcgen05Ld:
    case Op::Tcgen05St: use_tensor_memory(warp, pc, lanes); break;
    default: steps_[pc].addresses.empty() ? exchange(warp, parties) : move_matrix(warp, pc, lanes);
  }
  return {};
}

Machine::Path Machine::arrive_at_barrier(Warp& warp, Parties parties) {
  Block& block = blocks_[warp.rank];
  const Path& front = parties.front();
  const Step& step = steps_[front.pc];
  const auto operand = [&](const Operand& source) {
    return static_cast<u32>(get(warp, source, lowest_lane(front.lanes)));
  };
  const u32 barrier = operand(*step.operand(Purpose::BarrierId));
  if (barrier >= Barriers::kCount) {
    end(Outcome::End::Rejected, front.pc);
    return {};
  }
  const u64 phase = block.barriers.phase(barrier);
  Barriers::Arrival arrival{.lanes = {warp.index, 0}, .waits = !step.has(Mod::Arrive)};
  if (const Operand* count = step.operand(Purpose::Count);
      count != nullptr && operand(*count) != 0) {
    if (operand(*count) % kWarpLanes != 0) end(Outcome::End::Rejected, front.pc);
    arrival.warps = ceil_div(operand(*count), kWarpLanes);
    check_pairing(warp, front, barrier);
  }
  for (const Path& party : parties) {
    const Step& own = steps_[party.pc];
    arrival.lanes.mask |= party.lanes;
    if (is_needed(party.pc)) arrival.ayes |= predicate(warp, own.in.back()) & party.lanes;
    if (!needs_whole_block(own)) continue;
    const Sighting here{party.pc, arrival.lanes.thread(lowest_lane(party.lanes))};
    Block::Waiter& first = block.first_arrivals[barrier];
    if (first.where.step == kNone || first.phase != phase) {
      first = {here, phase, warp.trails[lowest_lane(party.lanes)].has_stored};
      check_skipped_barriers(warp.rank);
    } else if (steps_[first.where.step].instruction != own.instruction) {
      report_divergence(first.where, here);
    }
  }
  if (!arrival.waits && std::exchange(warp.arrived_in[barrier], phase + 1) == phase + 1)
    report_second_arrival({front.pc, arrival.lanes.thread(lowest_lane(front.lanes))}, barrier);
  warp.steered_by_data = 0;
  warp.trails.fill({.barrier = front.pc});
  block.barriers.arrive(barrier, arrival);
  outcome_.work += warps_.size() / 2;
  ++events_;
  if (!arrival.waits) return {};
  return {.state = Path::State::AwaitsBarrier, .barrier = barrier, .phase = phase};
}

/// A barrier that counts only some warps pairs up whichever come first. So each arrival must follow
/// all those of the phase before, or it could have taken the place of one.
void Machine::check_pairing(Warp& warp, const Path& party, u32 barrier) {
  Block& block = blocks_[warp.rank];
  Block::Roster& roster = block.rosters[barrier];
  if (block.barriers.arrived_warps(barrier) == 0) roster.before = std::exchange(roster.now, {});
  const Sighting here{party.pc, Lanes{warp.index}.thread(lowest_lane(party.lanes))};
  for (const auto& [time, earlier] : roster.before) {
    if (!order_.precedes(earlier.thread, time, here.thread))
      report_loose_pairing(here, earlier, barrier);
  }
  outcome_.work += roster.before.size() / 64;
  roster.now.emplace_back(order_.now(warp.index).time, here);
}

void Machine::leave_barrier(Warp& warp, const Path& path) {
  const Step& step = steps_[path.pc];
  if (is_needed(path.pc)) {
    const auto [threads, ayes] = blocks_[warp.rank].barriers.tally(path.barrier);
    const u64 result = step.has(Mod::Popc)  ? ayes
                       : step.has(Mod::And) ? u64{ayes == threads}
                                            : u64{ayes != 0};
    for (const u32 lane : EachLane{path.lanes}) value(warp, step.out[0]).set(lane, result, kData);
  }
  warp.tallied_bytes.clear();
  ++events_;
  add(warp, {path.pc + 1, path.lanes});
}

u32 Machine::registers_at_launch() const {
  using Kind = ir::Tuning::Kind;
  const Program& program = facts_.program;
  const u64 threads = program.tuning(Kind::MaxBlock).value_or(setting_.shape.block).volume();
  const u64 blocks = program.tuning(Kind::MinBlocksPerSm).value_or(Dim3{}).x;
  const u64 share = kRegistersPerSm / std::max<u64>(threads * blocks, 1) / 8 * 8;
  const std::optional<Dim3> most = program.tuning(Kind::MaxRegisters);
  return static_cast<u32>(std::min<u64>(most ? round_up<u64>(most->x, 8) : share, kMaxRegisters));
}

bool Machine::set_register_count(Warp& warp, u32 pc) {
  const auto wanted = static_cast<u32>(get(warp, steps_[pc].in[0], 0));
  u32 in_use = wanted;
  for (const Warp& other :
       std::span(warps_).subspan(std::size_t{warp.rank} * warps_per_block_, warps_per_block_))
    in_use += &other != &warp ? other.register_count : 0;
  if (wanted > warp.register_count && in_use > registers_at_launch() * warps_per_block_)
    return false;
  warp.register_count = wanted;
  ++events_;
  return true;
}

}  // namespace ptxgen::validator
