// How doubt passes through what a lane, or a warp, computes.
#include "cpu/inspect/doubts/doubts.hpp"
#include "isa/exchanges.hpp"

namespace ptxgen::cpu {
namespace {

using isa::Mod;
using isa::Op;
using validator::EachLane;
using validator::kAllLanes;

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

bool Doubts::is_computed_by_warp(const Step& step) {
  const Op op = step.operation.op;
  return step.flow == Step::Flow::Members || op == Op::Mma || op == Op::WmmaMma ||
         op == Op::Movmatrix;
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
Doubt Doubts::through_bit_operation(const Step& step, const Group& group, unsigned lane) const {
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

void Doubts::add_to_product(const Step& wgmma, Operand operand, u32 position, const Doubt& doubt) {
  // For each 8 columns, a lane holds two neighbours in each of two rows: in two registers, or one.
  const auto tiles = static_cast<u32>(wgmma.instruction->modifiers.shape().n) / 8;
  const u32 per_row = static_cast<u32>(wgmma.out.size()) / tiles / 2;
  for (u32 i = 0; i < wgmma.out.size(); ++i) {
    const bool is_reached = operand == Operand::A ? i / per_row % 2 == position / 8
                                                  : i / per_row / 2 == position / 8 &&
                                                        i % per_row == position % per_row;
    const u32 lanes =
        operand == Operand::A ? 0xfU << position % 8 * 4 : 0x1111'1111U << position % 8 / 2;
    for (const u32 lane : EachLane{is_reached ? lanes : 0})
      raise(wgmma.out[i], lane, ~u64{0}, doubt.cause);
  }
}

}  // namespace ptxgen::cpu
