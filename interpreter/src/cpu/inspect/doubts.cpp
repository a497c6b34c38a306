#include "cpu/inspect/doubts.hpp"

#include "cpu/steps/addressing.hpp"
#include "cpu/steps/registers.hpp"
#include "isa/exchanges.hpp"
#include "isa/table.hpp"
#include "ordering/mma_operands.hpp"

namespace ptxgen::cpu {
namespace {

using isa::Effect;
using isa::Mod;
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

bool is_computed_by_warp(const Step& step) {
  const Op op = step.operation.op;
  return step.flow == Step::Flow::Members || op == Op::Mma || op == Op::WmmaMma ||
         op == Op::Movmatrix;
}

/// How many of a step's first sources it treats bit by bit, if the rest are sure.
std::size_t bitwise_sources(const Step& step) {
  const isa::Operation& operation = step.operation;
  switch (operation.op) {
    case Op::Mov:
    case Op::Not:
    case Op::Shl:
    case Op::Shr:
    case Op::Bfe: return 1;
    case Op::And:
    case Op::Or:
    case Op::Xor:
    case Op::Bfi:
    case Op::Prmt:
    case Op::Slct:
    case Op::Shf: return 2;
    case Op::Selp:
    case Op::Lop3: return 3;
    case Op::Cvt:
      return is_float(operation.type) || is_float(operation.source) || operation.saturate ? 0 : 1;
    default: return 0;
  }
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
}

u32 Doubts::lanes_of(Slot slot) const {
  const auto found = slot ? registers_.find(slot.offset) : registers_.end();
  return found != registers_.end() ? found->second.lanes : 0;
}

Doubts::Doubt Doubts::of(Slot slot, unsigned lane) const {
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

void Doubts::add(const Step& load, unsigned lane, u32 first_byte, u32 bytes, const Cause& cause) {
  const Op op = load.operation.op;
  if (op != Op::Ld && op != Op::Ldu && op != Op::Ldmatrix) {
    for (const Slot slot : load.out) raise(slot, lane, kEveryBit, cause);
    return;
  }
  for (u32 byte = first_byte; byte < first_byte + bytes; ++byte) {
    if (op == Op::Ldmatrix) {
      // The lane names a row of eight 16-bit elements, and four lanes hold each row of the result.
      auto [row, column] = std::pair(lane % 8, byte / 2);
      if (load.has(Mod::Trans)) std::swap(row, column);
      raise(load.out[lane / 8], 4 * row + column / 2, u64{0xff} << 8 * (column % 2 * 2 + byte % 2),
            cause);
    } else {
      const auto part = static_cast<u32>(vector_bytes(load) / load.out.size());
      raise(load.out[byte / part], lane,
            isa::extend(u64{0xff} << 8 * (byte % part), load.operation.type), cause);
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
  const u32 present = lanes.warp(0);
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

  if (auto use = find_use(step, {&step.guard, 1}, present, "decides a branch")) return use;
  if (is_computed_by_warp(step)) return std::nullopt;
  const Op op = step.operation.op;
  if (op == Op::Call || op == Op::Ret) return follow_call(step, group, active);
  const bool moves_tiles = op == Op::Ldmatrix || op == Op::Stmatrix;
  const u32 addressing =
      moves_tiles
          ? validator::first_lanes(8 * static_cast<u32>(step.instruction->modifiers.width()))
          : kAllLanes;
  for (const Address& address : step.addresses) {
    if (auto use = find_use(step, {&address.base, 1}, active & addressing, "makes an address"))
      return use;
  }
  Results results;
  const u32 local = op == Op::Ld || op == Op::St ? move_locally(step, group, active, results) : 0;
  const bool stores = includes(step.instruction->form->effects, Effect::WritesMemory);
  if (auto use = find_use(step, step.in, active & ~local, stores ? kIsStored : "is used"))
    return use;
  // Doubtful accumulators stay so, unless the wgmma is told to ignore them.
  const bool accumulates =
      op == Op::Wgmma &&
      group.get(step.in[validator::MmaOperands(*step.instruction).index_of_b() + 1], 0) != 0;
  if (!accumulates) finish(step, active, results);
  return std::nullopt;
}

void Doubts::compute(const Step& step, const Group& group, unsigned lane, Results& results) const {
  if (step.operation.op == Op::Mov && step.in.size() + step.out.size() > 2) {
    // The parts, joined or split, lie end to end.
    unsigned from = 0;
    for (const Slot source : step.in) {
      const Doubt doubt = of(source, lane);
      unsigned to = 0;
      for (std::size_t i = 0; doubt && i < step.out.size(); to += step.out[i++].bits) {
        if (from >= to + step.out[i].bits || to >= from + source.bits) continue;
        const u64 bits = from >= to ? doubt.bits << (from - to) : doubt.bits >> (to - from);
        if (bits != 0) results[i][lane] = {results[i][lane].bits | bits, doubt.cause};
      }
      from += source.bits;
    }
    return;
  }
  Doubt any;
  bool is_bitwise = step.out.size() == 1;
  for (std::size_t i = 0; i < step.in.size(); ++i) {
    const Doubt doubt = of(step.in[i], lane);
    any.absorb(doubt);
    is_bitwise &= !doubt || i < bitwise_sources(step);
  }
  if (is_bitwise) return void(results[0][lane] = through_bit_operation(step, group, lane));
  // `setp.lt.and p, a, b, q` is false whatever a and b are, if q is.
  const Mod combine = step.operation.op == Op::Setp ? step.operation.combine : Mod::None;
  if ((combine == Mod::And || combine == Mod::Or) && !of(step.in.back(), lane) &&
      (group.get(step.in.back(), lane) != 0) == (combine == Mod::Or))
    return;
  for (auto& result : results) result[lane] = any;
}

/// The bits of the result that change when the doubtful bits of some sources are flipped.
Doubts::Doubt Doubts::through_bit_operation(const Step& step, const Group& group,
                                            unsigned lane) const {
  const std::size_t count = std::min(bitwise_sources(step), step.in.size());
  std::array<Doubt, 3> doubts;
  isa::Sources actual{};
  for (std::size_t i = 0; i < step.in.size(); ++i) actual[i] = group.get(step.in[i], lane);
  for (std::size_t i = 0; i < count; ++i) doubts[i] = of(step.in[i], lane);
  const u64 result = isa::evaluate(step.operation, actual);

  Doubt changed;
  for (u32 flips = 1; flips < 1U << count; ++flips) {
    isa::Sources sources = actual;
    for (const u32 i : EachLane{flips}) sources[i] ^= doubts[i].bits;
    const u64 fresh = (isa::evaluate(step.operation, sources) ^ result) & ~changed.bits;
    for (const u32 i : EachLane{fresh != 0 ? flips : 0}) {
      if (doubts[i]) changed = {changed.bits | fresh, doubts[i].cause};
    }
  }
  return changed;
}

u32 Doubts::move_locally(const Step& step, const Group& group, u32 lanes, Results& results) {
  const bool loads = step.operation.op == Op::Ld;
  const std::vector<Slot>& slots = loads ? step.out : step.in;
  const auto part = static_cast<u32>(vector_bytes(step) / slots.size());
  u32 local = 0;
  for (const u32 lane : EachLane{lanes}) {
    const Pointer pointer = Pointer::of(step.addresses[0], group, lane);
    if (pointer.space != Space::Local) continue;
    local |= 1U << lane;
    for (u32 byte = 0; byte < vector_bytes(step); ++byte) {
      const std::pair<unsigned, u64> place{lane, pointer.at + byte};
      const u32 shift = 8 * (byte % part);
      if (!loads) {
        const Doubt whole = of(slots[byte / part], lane);
        const Doubt doubt{whole.bits >> shift & 0xff, whole.cause};
        doubt ? void(local_bytes_[place] = doubt) : void(local_bytes_.erase(place));
      } else if (const auto found = local_bytes_.find(place); found != local_bytes_.end()) {
        results.resize(slots.size());
        Doubt& doubt = results[byte / part][lane];
        doubt = {doubt.bits | isa::extend(found->second.bits << shift, step.operation.type),
                 found->second.cause};
      }
    }
  }
  return local;
}

std::optional<Doubts::Use> Doubts::follow_call(const Step& step, Group& group, u32 lanes) {
  for (const u32 lane : EachLane{lanes}) {
    std::span<const Place> from;
    std::span<const Place> to;
    if (step.operation.op == Op::Call) {
      const CallSite& site = group.code().calls[step.number];
      if (auto use = find_use(step, {&site.callee, 1}, 1U << lane, "decides a branch")) return use;
      from = site.arguments;
      to = site.results;
    } else {
      from = group.stack(lane).frames.back().routine->results;
    }
    const auto bytes_of = [&](const Place& place) {
      const u64 first = group.get(place.slot, lane) + place.frame_offset.value_or(0);
      return std::pair(local_bytes_.lower_bound({lane, first}),
                       local_bytes_.lower_bound({lane, first + place.bytes}));
    };
    for (const Place& place : from) {
      const auto [first, end] = bytes_of(place);
      const Doubt doubt = !place.frame_offset ? of(place.slot, lane)
                          : first != end      ? first->second
                                              : Doubt{};
      if (doubt) return Use{doubt.cause, &step, "is passed between functions"};
    }
    for (const Place& place : to) {
      const auto [first, end] = bytes_of(place);
      place.frame_offset ? void(local_bytes_.erase(first, end)) : forget(place.slot, 1U << lane);
    }
  }
  return std::nullopt;
}

std::optional<Doubts::Use> Doubts::follow(std::span<const Party> parties, const Group& group) {
  const Step& first = *parties[0].step;
  if (!is_computed_by_warp(first)) return std::nullopt;
  if (first.flow != Step::Flow::Members) {
    finish(first, kAllLanes, multiply(first));
    return std::nullopt;
  }
  validator::PerLane<Doubt> offers{};
  Doubt any;
  for (const auto& [step, lanes] : parties) {
    if (auto use = find_use(*step, {&step->members, 1}, lanes.warp(0), "is used")) return use;
    for (const unsigned lane : lanes) any.absorb(offers[lane] = of(step->in[0], lane));
  }
  for (const auto& [step, lanes] : parties) {
    Results results(step->out.size());
    for (const unsigned lane : results.empty() ? LaneMask() : lanes) {
      if (step->operation.op != Op::Shfl) {
        for (auto& result : results) result[lane] = any;
        continue;
      }
      results[0][lane] =
          offers[isa::shuffle_source(step->operation.variant, lane, group.get(step->in[1], lane),
                                     group.get(step->in[2], lane))
                     .lane];
      for (auto& result : results) {
        result[lane].absorb(of(step->in[1], lane));
        result[lane].absorb(of(step->in[2], lane));
      }
    }
    finish(*step, lanes.warp(0), results);
  }
  return std::nullopt;
}

/// In `mma.m16n8`, a row of A reaches a row of the result, and a column of B a column. Any other
/// matrix instruction is taken to mix everything.
Doubts::Results Doubts::multiply(const Step& step) const {
  const std::vector<ir::Operand>& operands = step.instruction->operands;
  const bool is_m16n8 = step.operation.op == Op::Mma && step.instruction->modifiers.shape().m == 16;
  const std::size_t end_of_a = is_m16n8 ? operands[1].elements.size() : 0;
  const std::size_t end_of_b = is_m16n8 ? end_of_a + operands[2].elements.size() : 0;
  const std::size_t per_row = step.out.size() / 2;
  Results results;
  for (std::size_t i = 0; i < step.in.size(); ++i) {
    for (const u32 source : EachLane{lanes_of(step.in[i])}) {
      results.resize(step.out.size());
      const Doubt doubt = of(step.in[i], source);
      const auto reaches = [&](std::size_t result, u32 lane) {
        if (!is_m16n8) return true;
        if (i < end_of_a) return lane / 4 == source / 4 && result / per_row == i % 2;
        if (i >= end_of_b) return lane == source && result == i - end_of_b;
        return lane % 4 == source / 8 && (per_row == 1 || result % 2 == source / 4 % 2);
      };
      for (std::size_t result = 0; result < results.size(); ++result) {
        for (u32 lane = 0; lane < kWarpLanes; ++lane) {
          if (reaches(result, lane)) results[result][lane].absorb(doubt);
        }
      }
    }
  }
  return results;
}

}  // namespace ptxgen::cpu
