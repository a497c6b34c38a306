#include "cpu/translate/accesses.hpp"

#include "cpu/steps/addressing.hpp"
#include "isa/exchanges.hpp"

namespace ptxgen::cpu::jit {
namespace {

using isa::Op;
using V = VectorOp;

/// How far an access may be from its range's origin.
constexpr s64 kReach = s64{1} << 30;

u32 element_bytes(const Step& step) { return static_cast<u32>(size_of(step.operation.type)); }

/// Of several lanes with one address, only the last leaves its value.
LaneMask last_at_each_place(const Footprint& footprint) {
  std::vector<std::pair<s32, unsigned>> places;
  for (const unsigned lane : footprint.lanes) places.emplace_back(footprint.offsets[lane], lane);
  std::sort(places.begin(), places.end());
  LaneMask last;
  for (std::size_t i = 0; i < places.size(); ++i) {
    if (i + 1 == places.size() || places[i].first != places[i + 1].first)
      last |= LaneMask::only(places[i].second);
  }
  return last;
}

}  // namespace

bool Accesses::can_take(const Step& step) {
  const Op op = step.operation.op;
  if (op == Op::CpAsync) return true;
  if ((op != Op::Ld && op != Op::Ldu && op != Op::St) || step.is_strong()) return false;
  const std::vector<Slot>& data = op == Op::St ? step.in : step.out;
  return step.addresses[0].space != Space::Local && element_bytes(step) <= 4 &&
         std::none_of(data.begin(), data.end(), [](Slot slot) { return slot.bits == 64; });
}

bool Accesses::take(const Step& step, LaneMask active) {
  const Op op = step.operation.op;
  return op == Op::CpAsync ? copy(step, active)
         : op == Op::St    ? store(step, active)
                           : load(step, active);
}

std::optional<Footprint> Accesses::locate(const Address& address, LaneMask lanes, u32 bytes,
                                          Access access, const PerLane<u8>* sizes) {
  const std::optional<Shape> base = registers_.read(address.base).shape;
  if (!base) return std::nullopt;
  const u64 all_bits = significant_bits(address);
  const auto address_of = [&](unsigned lane) {
    return (trace_.shapes.seen(*base, lane) + address.offset) & all_bits;
  };
  const u64 first = address_of(lanes.lowest());
  const bool is_generic = address.space == Space::Generic;
  const Space space = is_generic ? space_at(first) : address.space;
  const bool is_writable = space == Space::Shared || space == Space::Global;
  if (space == Space::Local || (access == Access::Write && !is_writable) ||
      (space == Space::Global && base->bits < 64))
    return std::nullopt;

  // Accesses whose addresses differ by constants have one range.
  Scalars& scalars = trace_.scalars;
  const u64 window = is_generic ? window_of(space) : 0;
  const RangeKey key{address.space, space, access, base->base, base->bits};
  const auto known = ranges_.find(key);
  Range range{space, access, 0, 0, 0};
  if (known != ranges_.end()) {
    range = trace_.ranges[known->second];
  } else {
    const u64 distance = first - window - scalars[base->base].seen;
    range.origin = scalars.with_constant(
        Scalar::Op::And, scalars.with_constant(Scalar::Op::Add, base->base, distance & all_bits),
        all_bits);
  }
  Footprint footprint{{}, lanes, bytes};
  for (const unsigned lane : lanes) {
    const auto offset = static_cast<s64>(address_of(lane) - window - scalars[range.origin].seen);
    if (offset <= -kReach || offset >= kReach || address_of(lane) % bytes != 0) return std::nullopt;
    footprint.offsets[lane] = static_cast<s32>(offset);
    range.first = std::min(range.first, offset);
    range.end = std::max<s64>(range.end, offset + (sizes != nullptr ? (*sizes)[lane] : bytes));
  }
  scalars.demand(scalars.both(base->proof, scalars.as_seen(range.origin, bytes - 1)));
  footprint.range = ranges_.try_emplace(key, static_cast<u32>(trace_.ranges.size())).first->second;
  trace_.ranges.resize(ranges_.size());
  trace_.ranges[*footprint.range] = range;
  return footprint;
}

u32 Accesses::place(const Footprint& footprint) {
  if (footprint.range) {
    const Range& range = trace_.ranges[*footprint.range];
    Traffic& traffic = range.space == Space::Shared ? shared_ : elsewhere_;
    const bool writes = range.access == Access::Write;
    if (traffic.written == graph_.pass() || (writes && traffic.read == graph_.pass()))
      graph_.end_pass();
    (writes ? traffic.written : traffic.read) = graph_.pass();
  }
  trace_.footprints.push_back(footprint);
  return static_cast<u32>(trace_.footprints.size() - 1);
}

bool Accesses::load(const Step& step, LaneMask active) {
  const u32 size = element_bytes(step);
  const auto count = static_cast<u32>(step.out.size());
  const std::optional<Footprint> footprint =
      locate(step.addresses[0], active, size * count, Access::Read);
  if (!footprint) return false;
  const u32 index = place(*footprint);
  const NodeId where = graph_.add({.op = V::Known, .fact = KnownMask{active}});
  NodeId word = 0;
  for (u32 i = 0; i < count; ++i) {
    const u32 byte = i * size % 4;
    if (byte == 0) word = graph_.add({.op = V::Load, .number = index, .word = i * size / 4});
    const Slot slot = step.out[i];
    NodeId value = extend(graph_, byte == 0 ? word : graph_.with_number(V::ShrBy, 8 * byte, word),
                          step.operation.type, slot.bits);
    if (active != trace_.lanes) value = graph_.select(where, value, registers_.read(slot).node);
    registers_.write(slot, {value});
  }
  return true;
}

bool Accesses::store(const Step& step, LaneMask active) {
  const u32 size = element_bytes(step);
  const auto count = static_cast<u32>(step.in.size());
  std::optional<Footprint> footprint =
      locate(step.addresses[0], active, size * count, Access::Write);
  if (!footprint) return false;
  footprint->lanes = last_at_each_place(*footprint);
  const u32 index = place(*footprint);
  std::vector<NodeId> words;
  for (u32 i = 0; i < count; ++i) {
    NodeId value = registers_.read(step.in[i]).node;
    if (size < 4) value = graph_.with_constant(V::And, value, (1U << 8 * size) - 1);
    if (const u32 byte = i * size % 4; byte != 0) {
      words.back() =
          graph_.apply(V::Or, words.back(), graph_.with_number(V::ShlBy, 8 * byte, value));
    } else {
      words.push_back(value);
    }
  }
  trace_.effects.push_back({Effect::Kind::Store, graph_.pass(), index, std::move(words)});
  return true;
}

bool Accesses::copy(const Step& step, LaneMask active) {
  const u32 bytes = step.number;
  PerLane<u8> bytes_read;
  bytes_read.fill(static_cast<u8>(bytes));
  LaneMask reading = active;
  if (!step.in.empty()) {
    const Value size = registers_.read(step.in[0]);
    if (!size.mask && !size.shape) return false;
    for (const unsigned lane : active) {
      const u64 count = size.mask ? (size.mask->lanes.has(lane) ? 0 : bytes)
                                  : trace_.shapes.seen(*size.shape, lane);
      if (count > bytes) return false;
      bytes_read[lane] = static_cast<u8>(count);
      if (count == 0) reading -= LaneMask::only(lane);
    }
    trace_.scalars.demand(size.mask ? size.mask->proof : trace_.shapes.frozen(*size.shape).proof);
  }
  const std::optional<Footprint> to = locate(step.addresses[0], active, bytes, Access::Write);
  const std::optional<Footprint> from =
      reading ? locate(step.addresses[1], reading, bytes, Access::Read, &bytes_read) : to;
  if (!to || !from) return false;
  trace_.calls.push_back(
      {graph_.pass(),
       {},
       std::make_shared<AsyncCopies::Plan>(active, bytes, to->offsets, from->offsets, bytes_read),
       *to->range,
       *from->range});
  return true;
}

bool Accesses::shuffle(const Step& step) {
  std::array<Table, 2> operands;
  Proof proof = 0;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Value operand = registers_.read(step.in[i + 1]);
    if (const std::optional<u32> constant = graph_.constant_in(operand.node)) {
      operands[i].fill(*constant);
    } else if (operand.shape && trace_.scalars[operand.shape->base].is_settled) {
      const Shape shape = trace_.shapes.frozen(*operand.shape);
      operands[i] = *shape.offsets;
      proof = trace_.scalars.both(proof, shape.proof);
    } else {
      return false;
    }
  }
  trace_.scalars.demand(proof);

  Footprint sources{{}, trace_.lanes, sizeof(u32)};
  Table neighbours{};
  LaneMask in_range;
  bool is_within_vectors = true;
  for (const unsigned lane : trace_.lanes) {
    const u32 own = lane % kWarpLanes;
    const isa::ShuffleSource source =
        isa::shuffle_source(step.operation.variant, own, operands[0][lane], operands[1][lane]);
    sources.offsets[lane] = static_cast<s32>(sizeof(u32) * (lane - own + source.lane));
    neighbours[lane] = source.lane % kVectorLanes;
    is_within_vectors &= source.lane / kVectorLanes == own / kVectorLanes;
    if (source.is_in_range) in_range |= LaneMask::only(lane);
  }

  const NodeId offered = registers_.read(step.in[0]).node;
  NodeId result = 0;
  if (is_within_vectors) {
    const Shape lanes = trace_.shapes.constants(neighbours);
    result = graph_.permute(graph_.add({.op = V::Shaped, .fact = lanes}), offered);
  } else {
    const NodeId kept = graph_.apply(V::Copy, graph_.raw(offered));
    graph_.end_pass();
    result = graph_.add({V::Load, {kept, 0, 0}, place(sources)});
    if (graph_.raw(offered) != offered) result = graph_.canonical(result);
  }
  registers_.write(step.out[0], {result});
  if (step.out.size() > 1) registers_.write(step.out[1], {.mask = KnownMask{in_range}});
  return true;
}

}  // namespace ptxgen::cpu::jit
