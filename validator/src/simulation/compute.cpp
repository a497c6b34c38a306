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
    case Op::Getctarank:
    case Op::ClusterQueryCancel: return true;
    // Of 128 bits, a register keeps the lower 64.
    default:
      return step.is_arithmetic() &&
             (step.operation.type != Type::B128 || (step.is_move() && step.out.size() == 1));
  }
}

/// A move that packs or unpacks has at most four parts.
using Results = std::array<u64, 4>;

u64 convert_address(const Step& step, const isa::Sources& sources) {
  constexpr u64 kRankBits = kLow32 & ~kSharedOffsetMask;
  const Space space = step.instruction->modifiers.space();
  const u64 address = sources[0];
  switch (step.op()) {
    case Op::Isspacep: return u64{space_at(address) == space};
    case Op::Mapa: return (address & ~kRankBits) | (sources[1] << kRankShift & kRankBits);
    case Op::Getctarank: return (address & kRankBits) >> kRankShift;
    default:
      return space == Space::Global
                 ? address
                 : (address & kLow32) + (step.has(Mod::To) ? 0 : window_of(space));
  }
}

Results move_parts(const Step& step, const isa::Sources& sources) {
  if (step.in.size() == step.out.size()) return {sources[0], sources[1], sources[2], sources[3]};
  const std::size_t bits = 8 * static_cast<std::size_t>(size_of(step.operation.type)) /
                           std::max(step.in.size(), step.out.size());
  u64 whole = sources[0];
  for (std::size_t i = 1; i < step.in.size() && bits * i < 64; ++i)
    whole = (whole & ((u64{1} << bits * i) - 1)) | sources[i] << bits * i;
  Results parts{};
  for (std::size_t i = 0; i < step.out.size(); ++i) parts[i] = whole >> bits * i;
  return parts;
}

Results results_of(const Step& step, const isa::Sources& sources) {
  const isa::Operation& operation = step.operation;
  if (step.op() == Op::ClusterQueryCancel) {
    Results parts{};
    for (std::size_t i = 0; i < step.out.size(); ++i)
      parts[i] = isa::query_cancellation(step.instruction->modifiers, sources[0], i);
    return parts;
  }
  if (step.op() == Op::Cvta || step.effects == isa::Effect::Machine)
    return {convert_address(step, sources)};
  if (step.is_move() && (step.in.size() + step.out.size() > 2 || operation.type == Type::B128))
    return move_parts(step, sources);
  const u64 bits = isa::evaluate(operation, sources);
  if (step.op() == Op::Setp) return {bits & 1, bits >> 1};
  return {bits, operation.writes_carry ? u64{isa::carry_out(operation, sources)} : bits >> 32 & 1};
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
  std::array<const u64*, isa::Sources().size()> in{};
  std::array<u64*, Results().size()> out{};
  bool is_uniform = true;
  for (std::size_t i = 0; i < step.in.size(); ++i) {
    const Value& source = value(warp, step.in[i].reg);
    in.at(i) = source.bits.data();
    is_uniform &= source.is_uniform;
  }
  for (std::size_t i = 0; i < step.out.size(); ++i)
    out.at(i) = value(warp, step.out[i]).bits.data();
  const u32 first = lowest_lane(lanes);
  isa::Sources sources{};
  for (const u32 lane : EachLane{is_uniform ? 1U << first : lanes}) {
    for (std::size_t i = 0; i < step.in.size(); ++i)
      sources[i] = in[i][lane] ^ u64 { step.in[i].negated };
    const Results results = results_of(step, sources);
    for (std::size_t i = 0; i < step.out.size(); ++i) out[i][lane] = results[i];
  }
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

/// Gives results that cannot be computed, or are not worth it, values that are a function of the
/// operands. Two warps that repeat one matrix product then still store the same numbers.
void Machine::invent(Warp& warp, u32 pc, u32 lanes) {
  const Step& step = steps_[pc];
  const Queue queue = step.memory.reads_in;
  for (const u32 lane : EachLane{lanes}) {
    u64 key = mix(pc, step.is_foreign() || step.op() == Op::Call ? 0 : lane);
    if (queue != Queue::None) key = mix(key, order_.issued(queue, warp.index) * 4 + warp.index % 4);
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
