// What steps leave in registers.
#include <algorithm>

#include "isa/exchanges.hpp"
#include "simulation/address_map.hpp"
#include "simulation/machine.hpp"

namespace ptxgen::validator {
namespace {

using isa::Mod;
using isa::Op;

/// Evaluating a step for each lane costs about this many steps that are evaluated once.
constexpr u64 kWorkOfAllLanes = 6;

bool is_computable(const Step& step) {
  switch (step.op()) {
    case Op::Cvta:
    case Op::Isspacep:
    case Op::Mapa:
    case Op::Getctarank: return true;
    default: return step.is_arithmetic() && step.operation.type != Type::B128;
  }
}

}  // namespace

u32 Machine::predicate(Warp& warp, const Operand& operand) const {
  const Value& source = value(warp, operand.reg);
  u32 mask = 0;
  for (u32 lane = 0; lane < kWarpLanes; ++lane)
    mask |= static_cast<u32>(source.bits[lane] & 1) << lane;
  return operand.negated ? ~mask : mask;
}

Taints Machine::taints_of(Warp& warp, std::span<const Operand> operands) const {
  Taints taints;
  for (const Operand& operand : operands) taints |= value(warp, operand.reg).taints;
  return taints;
}

void Machine::compute(Warp& warp, u32 pc, u32 lanes) {
  const Step& step = steps_[pc];
  if (step.op() == Op::Activemask) {
    for (const u32 lane : EachLane{lanes}) value(warp, step.out[0]).set(lane, lanes, 0);
    return;
  }
  if (!is_computable(step)) return invent(warp, pc, lanes);

  Taints taints = taints_of(warp, step.in);
  if (step.guard) taints |= value(warp, step.guard.reg).taints;
  const bool is_uniform = std::all_of(step.in.begin(), step.in.end(), [&](const Operand& operand) {
    return value(warp, operand.reg).is_uniform;
  });
  const u32 first = lowest_lane(lanes);
  for (const u32 lane : EachLane{is_uniform ? 1U << first : lanes}) compute_lane(warp, step, lane);
  for (const u32 reg : step.out) {
    Value& result = value(warp, reg);
    result.taints.copy(lanes, taints);
    const u64 bits = result.bits[first];
    if (is_uniform && lanes == warp.live) {
      result.bits.fill(bits);
    } else if (is_uniform) {
      for (const u32 lane : EachLane{lanes}) result.bits[lane] = bits;
    }
    result.find_uniformity();
  }
  if (!is_uniform) outcome_.work += kWorkOfAllLanes;
}

void Machine::compute_lane(Warp& warp, const Step& step, u32 lane) {
  const isa::Operation& operation = step.operation;
  const auto result = [&](std::size_t i) -> u64& { return value(warp, step.out[i]).bits[lane]; };
  isa::Sources sources{};
  for (std::size_t i = 0; i < std::min(step.in.size(), sources.size()); ++i)
    sources[i] = get(warp, step.in[i], lane);

  const u64 rank_bits = kLow32 & ~kSharedOffsetMask;
  switch (step.op()) {
    case Op::Cvta: {
      const u64 window = window_of(step.instruction->modifiers.space());
      result(0) =
          window == 0 ? sources[0] : (sources[0] & kLow32) + (step.has(Mod::To) ? 0 : window);
      return;
    }
    case Op::Isspacep:
      result(0) = u64{space_at(sources[0]) == step.instruction->modifiers.space()};
      return;
    case Op::Mapa:
      result(0) = (sources[0] & ~rank_bits) | ((sources[1] + 1) << kRankShift & rank_bits);
      return;
    case Op::Getctarank:
      result(0) =
          (sources[0] & rank_bits) != 0 ? ((sources[0] & rank_bits) >> kRankShift) - 1 : warp.rank;
      return;
    default: break;
  }

  const std::size_t parts = step.is_move() ? std::max(step.in.size(), step.out.size()) : 1;
  if (parts > 1) {
    const Type part = isa::untyped_of_size(size_of(operation.type) / static_cast<int>(parts));
    const std::size_t bits = 8 * static_cast<std::size_t>(size_of(part));
    u64 whole = sources[0];
    for (std::size_t i = 1; i < step.in.size(); ++i)
      whole = (whole & ((u64{1} << bits * i) - 1)) | sources[i] << bits * i;
    for (std::size_t i = 0; i < step.out.size(); ++i) result(i) = whole >> bits * i;
    return;
  }
  const u64 bits = isa::evaluate(operation, sources);
  if (step.out.size() > 1) {
    result(1) = operation.writes_carry ? u64{isa::carry_out(operation, sources)}
                                       : bits >> (step.op() == Op::Setp ? 1 : 32) & 1;
  }
  result(0) = step.op() == Op::Setp ? bits & 1 : bits;
}

/// Gives results that cannot be computed, or are not worth it, values that are a function of the
/// operands. Two warps that repeat one matrix product then still store the same numbers.
void Machine::invent(Warp& warp, u32 pc, u32 lanes) {
  const Step& step = steps_[pc];
  const bool is_asynchronous = step.op() == Op::Wgmma;
  for (const u32 lane : EachLane{lanes}) {
    u64 key = step.is_foreign() || step.op() == Op::Call ? pc : lane;
    if (is_asynchronous)
      key = mix(key, order_.issued(Queue::Products, warp.index) * 4 + warp.index % 4);
    for (const Operand& operand : step.in) key = mix(key, get(warp, operand, lane) & kLow32);
    for (const Address& address : step.addresses)
      key = mix(key, get(warp, address.base, lane) + address.offset);
    for (const u32 reg : step.out)
      value(warp, reg).set(lane, inputs_.datum(key++, setting_.slice.needs[pc]), kData);
  }
  outcome_.work += step.in.size() + step.out.size();
}

void Machine::exchange(Warp& warp, Parties parties) {
  PerLane<u64> offers{};
  Taints offered;
  u32 present = 0;
  for (const Path& party : parties) {
    const Step& step = steps_[party.pc];
    if (!is_needed(party.pc)) continue;
    const Type type = step.op() == Op::Vote ? Type::Pred : step.operation.type;
    for (const u32 lane : EachLane{party.lanes})
      offers[lane] = isa::extend(get(warp, step.in[0], lane), type);
    offered.copy(party.lanes, taints_of(warp, step.in));
    present |= party.lanes;
  }
  for (const Path& party : parties) {
    const Step& step = steps_[party.pc];
    for (const u32 lane : EachLane{party.lanes & present}) {
      isa::Exchanged result;
      Taint taint = offered.of(present);
      if (step.op() == Op::Shfl) {
        const auto [source, is_valid] = isa::shuffle_source(
            step.operation.variant, lane, get(warp, step.in[1], lane), get(warp, step.in[2], lane));
        result = {offers[source], is_valid};
        taint = offered.of(1U << source | 1U << lane) | (has_lane(present, source) ? 0 : kData);
      } else {
        result = isa::exchange(step.operation, lane, offers.data(), present);
      }
      value(warp, step.out[0]).set(lane, result.value, taint);
      if (step.out.size() > 1) value(warp, step.out[1]).set(lane, u64{result.predicate}, taint);
    }
  }
  outcome_.work += kWorkOfAllLanes;
}

}  // namespace ptxgen::validator
