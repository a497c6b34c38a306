#include "cpu/translate/shapes.hpp"

#include "cpu/group.hpp"

namespace ptxgen::cpu::jit {
namespace {

/// Exact values stay below 2^62, so that their differences cannot overflow.
constexpr u64 largest_of(u32 bits) { return (u64{1} << std::min(bits, 62U)) - 1; }
constexpr u64 bias_of(u32 bits, bool is_signed) { return is_signed ? largest_of(bits) / 2 + 1 : 0; }

}  // namespace

template <class Entry>
Shape Shapes::make(u32 bits, ScalarId base, Proof proof, Entry entry) {
  Table& table = tables_.emplace_back();
  const bool is_constant = scalars_.is_constant(base);
  const Shape shape{is_constant ? 0 : base, &table, proof, bits};
  const u64 start = is_constant ? scalars_[base].seen : 0;
  for (unsigned lane = 0; lane < kLanes; ++lane)
    table[lane] = (start + entry(lane)) & shape.all_bits();
  return shape;
}

Shape Shapes::constant(u32 bits, u64 value) {
  return make(bits, 0, 0, [value](unsigned) { return value; });
}

Shape Shapes::constants(const Table& words) {
  return make(32, 0, 0, [&](unsigned lane) { return words[stand_in(lane)]; });
}

Shape Shapes::observe(const Group& group, Slot slot, bool is_settled) {
  const u32 first = slot.uniform ? 0 : lanes_.lowest();
  const u64 value = group.get(slot, first);
  const ScalarId base = scalars_.read(slot.bits == 64 ? Op::Read64 : Op::Read32,
                                      slot.offset + first * slot.bits / 8, value, is_settled);
  Shape shape = make(slot.bits, base, 0,
                     [&](unsigned lane) { return group.get(slot, stand_in(lane)) - value; });
  if (!slot.uniform) shape.proof = scalars_.row(base, slot.offset, *shape.offsets);
  return shape;
}

KnownMask Shapes::observe_predicate(const Group& group, Slot slot, bool is_settled) {
  KnownMask known{group.predicate(slot) & lanes_};
  for (unsigned half = 0; half < 2; ++half) {
    const ScalarId word =
        scalars_.read(Op::Read64, slot.offset + 8 * half, known.lanes.half(half), is_settled);
    known.proof = scalars_.both(known.proof, scalars_.as_seen(word, lanes_.half(half)));
  }
  return known;
}

Shape Shapes::frozen(const Shape& a) {
  if (a.base == 0) return a;
  return make(a.bits, 0, scalars_.both(a.proof, scalars_.as_seen(a.base, a.all_bits())),
              [&](unsigned lane) { return seen(a, lane); });
}

std::optional<Shapes::Exact> Shapes::exact(const Shape& a, bool is_signed) {
  Exact whole;
  const u64 bias = bias_of(a.bits, is_signed);
  const u64 start = scalars_[a.base].seen + bias;
  u64 least = ~u64{0};
  u64 most = 0;
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    whole.offsets[lane] = (start + (*a.offsets)[lane]) & a.all_bits();
    least = std::min(least, whole.offsets[lane]);
    most = std::max(most, whole.offsets[lane]);
  }
  if (most > largest_of(a.bits)) return std::nullopt;
  for (u64& offset : whole.offsets) offset -= least;
  whole.span = most - least;
  const u64 distance = (least - scalars_[a.base].seen) & a.all_bits();
  whole.least = scalars_.with_constant(Op::And, scalars_.with_constant(Op::Add, a.base, distance),
                                       a.all_bits());
  const u64 room = largest_of(a.bits) - whole.span;
  whole.proof =
      scalars_.both(a.proof, room == a.all_bits() ? 0 : scalars_.within(whole.least, 0, room));
  return whole;
}

Shape Shapes::sum(Op op, const Shape& a, const Shape& b) {
  const u64 sign = op == Op::Add ? 1 : ~u64{0};
  return make(a.bits, scalars_.apply(op, a.base, b.base), scalars_.both(a.proof, b.proof),
              [&](unsigned lane) { return (*a.offsets)[lane] + sign * (*b.offsets)[lane]; });
}

Shapes::Result Shapes::multiply(const Shape& a, const Shape& b) {
  if (b.base == 0 && (a.base == 0 || b.is_uniform())) {
    return make(a.bits, scalars_.with_constant(Op::Mul, a.base, b.offsets->front()),
                scalars_.both(a.proof, b.proof),
                [&](unsigned lane) { return (*a.offsets)[lane] * (*b.offsets)[lane]; });
  }
  if (a.is_uniform() && b.is_uniform()) {
    return make(a.bits, scalars_.apply(Op::Mul, scalar_of(a), scalar_of(b)),
                scalars_.both(a.proof, b.proof), [](unsigned) { return u64{0}; });
  }
  // A stride is a parameter, but the same in launch after launch.
  if (b.is_uniform()) return multiply(a, frozen(b));
  return a.is_uniform() ? multiply(b, frozen(a)) : std::nullopt;
}

Shapes::Result Shapes::divide(const Shape& a, const Shape& b, bool is_signed) {
  if (!a.is_uniform() || !b.is_uniform() || seen(b, 0) == 0) return std::nullopt;
  Proof proof = scalars_.both(a.proof, b.proof);
  std::array<ScalarId, 2> operands{scalar_of(a), scalar_of(b)};
  for (ScalarId& operand : operands) {
    operand = scalars_.with_constant(Op::And, operand, a.all_bits());
    if (!is_signed) continue;
    if (scalars_[operand].seen > a.all_bits() / 2) return std::nullopt;
    proof = scalars_.both(proof, scalars_.within(operand, 0, a.all_bits() / 2));
  }
  return make(a.bits, scalars_.apply(Op::Div, operands[0], operands[1]), proof,
              [](unsigned) { return u64{0}; });
}

Shapes::Result Shapes::shift_right(const Shape& a, u64 count, bool is_signed) {
  const std::optional<Exact> whole = exact(a, is_signed);
  if (!whole || count >= std::min(a.bits, 62U)) return std::nullopt;
  const u64 lost = whole->span == 0 ? 0 : (u64{1} << count) - 1;
  const u64 low = scalars_[whole->least].seen & lost;
  const u64 bias = bias_of(a.bits, is_signed) >> count;
  return make(a.bits, scalars_.with_constant(Op::Shr, whole->least, count),
              scalars_.both(whole->proof, scalars_.as_seen(whole->least, lost)),
              [&](unsigned lane) { return ((low + whole->offsets[lane]) >> count) - bias; });
}

Shapes::Result Shapes::bitwise(Op op, const Shape& a, const Shape& b) {
  // Each is split into low bits, which hold all that differs by lane, and high bits that are
  // shared.
  u64 low = 0;
  std::array<ScalarId, 2> highs{};
  Proof proof = scalars_.both(a.proof, b.proof);
  for (const Shape* each : {&a, &b}) {
    for (unsigned lane = 0; lane < kLanes; ++lane) low |= seen(*each, lane) ^ seen(*each, 0);
  }
  low = low == 0 ? 0 : ~u64{0} >> std::countl_zero(low);
  for (std::size_t i = 0; i < 2; ++i) {
    const ScalarId first = scalar_of(i == 0 ? a : b);
    highs[i] = scalars_.with_constant(Op::And, first, ~low);
    proof = scalars_.both(proof, scalars_.as_seen(first, low));
  }
  return make(a.bits, scalars_.apply(op, highs[0], highs[1]), proof, [&](unsigned lane) {
    const u64 x = seen(a, lane);
    const u64 y = seen(b, lane);
    return (op == Op::And ? x & y : op == Op::Or ? x | y : x ^ y) & low;
  });
}

Shapes::Result Shapes::extreme(Op op, const Shape& a, const Shape& b, bool is_signed) {
  if (!a.is_uniform() || !b.is_uniform()) {
    const std::optional<KnownMask> is_less = less(a, b, is_signed);
    if (!is_less) return std::nullopt;
    return op == Op::Min ? select(*is_less, a, b) : select(*is_less, b, a);
  }
  const std::optional<Exact> x = exact(a, is_signed);
  const std::optional<Exact> y = exact(b, is_signed);
  if (!x || !y) return std::nullopt;
  return make(a.bits, scalars_.apply(op, x->least, y->least), scalars_.both(x->proof, y->proof),
              [bias = bias_of(a.bits, is_signed)](unsigned) { return 0 - bias; });
}

Shapes::Result Shapes::widen(const Shape& a, bool is_signed) {
  const std::optional<Exact> whole = exact(a, is_signed);
  if (!whole) return std::nullopt;
  const u64 bias = bias_of(a.bits, is_signed);
  return make(64, whole->least, whole->proof,
              [&](unsigned lane) { return whole->offsets[lane] - bias; });
}

Shape Shapes::narrow(const Shape& a) {
  return make(32, a.base, a.proof, [&](unsigned lane) { return (*a.offsets)[lane]; });
}

Shape Shapes::sign(const Shape& a) {
  return make(32, scalars_.with_constant(Op::Shr, scalar_of(a), 63), a.proof,
              [](unsigned) { return u64{0}; });
}

std::optional<KnownMask> Shapes::less_among(LaneMask lanes, const Shape& a, const Shape& b,
                                            bool is_signed) {
  if (!lanes) return KnownMask{};
  if (const Choice* choice = a.choice != nullptr ? a.choice : b.choice) {
    const auto side = [&](LaneMask part, const Shape& value) {
      return a.choice != nullptr ? less_among(part, value, b, is_signed)
                                 : less_among(part, a, value, is_signed);
    };
    const std::optional<KnownMask> yes = side(lanes & choice->where.lanes, choice->yes);
    const std::optional<KnownMask> no = side(lanes - choice->where.lanes, choice->no);
    if (!yes || !no) return std::nullopt;
    return KnownMask{yes->lanes | no->lanes,
                     scalars_.both(choice->where.proof, scalars_.both(yes->proof, no->proof))};
  }

  const std::optional<Exact> x = exact(a, is_signed);
  const std::optional<Exact> y = exact(b, is_signed);
  if (!x || !y) return std::nullopt;
  // A lane is less while the gap is below its own cut. The mask holds between the nearest two.
  const ScalarId gap = scalars_.apply(Op::Sub, x->least, y->least);
  const auto now = static_cast<s64>(scalars_[gap].seen);
  s64 least = -static_cast<s64>(largest_of(64));
  s64 most = -least;
  KnownMask known;
  for (const unsigned lane : lanes) {
    const auto cut = static_cast<s64>(y->offsets[lane] - x->offsets[lane]);
    if (now < cut) {
      known.lanes |= LaneMask::only(lane);
      most = std::min(most, cut - 1);
    } else {
      least = std::max(least, cut);
    }
  }
  known.proof =
      scalars_.both(scalars_.both(x->proof, y->proof),
                    scalars_.within(gap, static_cast<u64>(least), static_cast<u64>(most - least)));
  return known;
}

Shape Shapes::select(const KnownMask& where, const Shape& yes, const Shape& no) {
  if (!(lanes_ - where.lanes) || !(lanes_ & where.lanes)) {
    Shape taken = lanes_ & where.lanes ? yes : no;
    taken.proof = scalars_.both(taken.proof, where.proof);
    if (taken.choice != nullptr) {
      Choice& choice = choices_.emplace_back(*taken.choice);
      choice.where.proof = scalars_.both(choice.where.proof, where.proof);
      taken.choice = &choice;
    }
    return taken;
  }
  const ScalarId gap = scalars_.apply(Op::Sub, no.base, yes.base);
  const Proof proof =
      scalars_.both(scalars_.both(yes.proof, no.proof),
                    scalars_.both(where.proof, scalars_.as_seen(gap, no.all_bits())));
  Shape shape = make(yes.bits, yes.base, proof, [&, shift = scalars_[gap].seen](unsigned lane) {
    return where.lanes.has(stand_in(lane)) ? (*yes.offsets)[lane] : (*no.offsets)[lane] + shift;
  });
  constexpr u32 kDeepestChoice = 4;
  const auto depth_of = [](const Shape& side) {
    return side.choice != nullptr ? side.choice->depth : 0;
  };
  const u32 depth = 1 + std::max(depth_of(yes), depth_of(no));
  if (!scalars_.is_constant(gap) && depth <= kDeepestChoice)
    shape.choice = &choices_.emplace_back(Choice{where, yes, no, depth});
  return shape;
}

}  // namespace ptxgen::cpu::jit
