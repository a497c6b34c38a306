// Instructions on vectors.
#include "cpu/translate/arithmetic.hpp"

namespace ptxgen::cpu::jit {
namespace {

using isa::Mod;
using isa::Op;
using V = VectorOp;

constexpr u32 kSign = 0x8000'0000;

/// The operand of FloatCompare, which is that of x86's `vcmpps`.
u32 number_of(Mod comparison) {
  switch (comparison) {
    case Mod::Eq: return 0x00;
    case Mod::Unordered: return 0x03;
    case Mod::Neu: return 0x04;
    case Mod::Num: return 0x07;
    case Mod::Equ: return 0x08;
    case Mod::Ne: return 0x0c;
    case Mod::Lt: return 0x11;
    case Mod::Le: return 0x12;
    case Mod::Geu: return 0x15;
    case Mod::Gtu: return 0x16;
    case Mod::Ltu: return 0x19;
    case Mod::Leu: return 0x1a;
    case Mod::Ge: return 0x1d;
    default: return 0x1e;
  }
}

class Floats {
 public:
  explicit Floats(Graph& graph) : g_(graph) {}

  NodeId compute(const isa::Operation& operation, NodeId a, NodeId b, NodeId c) const {
    if (operation.op == Op::Ex2) return g_.canonical(power_of_two(a, operation.flush));
    if (operation.op == Op::Setp) return operation.flush ? 0 : compare(operation.variant, a, b);
    const NodeId result = operation.flush ? flushed(function(operation.op, flushed(a)))
                                          : arithmetic(operation, a, b, c);
    return result == 0 ? 0 : g_.canonical(result);
  }

  NodeId convert(const isa::Operation& operation, NodeId a, NodeId b) const {
    const Type to = operation.type;
    if (operation.flush) return 0;
    if (to == Type::F32) return from(operation.source, a);
    if (operation.source != Type::F32) return 0;
    if (to == Type::F16 || to == Type::BF16) return to_half(to, g_.raw(a));
    if (to != Type::F16x2 && to != Type::BF16x2) return 0;
    const Type half = to == Type::F16x2 ? Type::F16 : Type::BF16;
    return g_.apply(V::Or, g_.with_number(V::ShlBy, 16, to_half(half, g_.raw(a))),
                    to_half(half, g_.raw(b)));
  }

 private:
  NodeId compare(Mod how, NodeId a, NodeId b) const {
    return g_.with_number(V::FloatCompare, number_of(how), a, b);
  }
  NodeId magnitude(NodeId a) const { return g_.with_constant(V::And, a, ~kSign); }
  NodeId sign(NodeId a) const { return g_.with_constant(V::And, a, kSign); }

  NodeId flushed(NodeId a) const {
    if (a == 0) return 0;
    const NodeId is_tiny = compare(Mod::Lt, magnitude(a), g_.constant(0x1p-126F));
    return g_.apply(V::AndNot, g_.with_number(V::ShrBy, 1, is_tiny), a);
  }

  NodeId function(Op op, NodeId a) const {
    if (op != Op::Rcp && op != Op::Sqrt && op != Op::Rsqrt) return 0;
    if (op != Op::Rcp) a = g_.apply(V::Sqrt, a);
    return op == Op::Sqrt ? a : g_.apply(V::FloatDiv, g_.constant(1.0F), a);
  }

  NodeId arithmetic(const isa::Operation& operation, NodeId a, NodeId b, NodeId c) const {
    switch (operation.op) {
      case Op::Add: return g_.apply(V::FloatAdd, a, b);
      case Op::Sub: return g_.apply(V::FloatSub, a, b);
      case Op::Mul: return g_.apply(V::FloatMul, a, b);
      case Op::Fma:
      case Op::Mad: return g_.fma(a, b, c);
      case Op::Div:
        if (operation.variant != Mod::Approx) return g_.apply(V::FloatDiv, a, b);
        // A huge divisor's reciprocal is zero.
        return g_.select(compare(Mod::Gt, magnitude(b), g_.constant(0x1p126F)),
                         g_.apply(V::FloatMul, a, sign(b)), g_.apply(V::FloatDiv, a, b));
      case Op::Min:
      case Op::Max: return extreme(operation.op == Op::Min, a, b);
      case Op::Abs: return magnitude(a);
      case Op::Neg: return g_.with_constant(V::Xor, a, kSign);
      default: return function(operation.op, a);
    }
  }

  /// Equal operands differ at most in the sign of zero, and -0 is the lesser.
  NodeId extreme(bool is_min, NodeId a, NodeId b) const {
    const NodeId differs = compare(Mod::Neu, a, b);
    const NodeId ordered =
        is_min ? g_.apply(V::Or, g_.apply(V::FloatMin, a, b), g_.apply(V::AndNot, differs, a))
               : g_.apply(V::And, g_.apply(V::FloatMax, a, b), g_.apply(V::Or, differs, a));
    return g_.select(compare(Mod::Unordered, b, b), a, ordered);
  }

  NodeId power_of_two(NodeId x, bool flushes) const {
    NodeId bounded = g_.apply(V::FloatMin, g_.constant(128.0F), x);
    if (!flushes) bounded = g_.apply(V::FloatMax, g_.constant(-160.0F), bounded);
    const NodeId whole = g_.apply(V::ToNearest, bounded);
    const NodeId fraction = g_.apply(V::FloatSub, bounded, g_.apply(V::ToFloat, whole));
    NodeId series = g_.constant(kSeriesOfExp2.front());
    for (const f32 term : std::span(kSeriesOfExp2).subspan(1))
      series = g_.fma(series, fraction, g_.constant(term));
    const auto exponent = [&](NodeId power) { return g_.with_number(V::ShlBy, 23, power); };
    if (flushes) {
      return g_.apply(V::AndNot, compare(Mod::Lt, x, g_.constant(-126.0F)),
                      g_.apply(V::Add, series, exponent(whole)));
    }
    // In two steps, since the exponent may be out of a normal float's range.
    const NodeId half = g_.with_number(V::SarBy, 1, whole);
    for (const NodeId power : {half, g_.apply(V::Sub, whole, half)})
      series = g_.apply(V::FloatMul, series, exponent(g_.with_constant(V::Add, power, 127)));
    return series;
  }

  NodeId from(Type type, NodeId a) const {
    if (type == Type::BF16) return g_.canonical(g_.with_number(V::ShlBy, 16, a));
    if (type == Type::F16) {
      const NodeId low = g_.with_constant(V::And, a, 0xffff);
      const NodeId packed =
          g_.with_number(V::PermutePairs, 0x08, g_.apply(V::PackHalves, low, low));
      return g_.canonical(g_.apply(V::FromF16, packed));
    }
    if (!is_integer(type)) return 0;
    if (type != Type::U32) return g_.apply(V::ToFloat, extend(g_, a, type));
    return g_.fma(g_.apply(V::ToFloat, g_.with_number(V::ShrBy, 16, a)), g_.constant(65536.0F),
                  g_.apply(V::ToFloat, g_.with_constant(V::And, a, 0xffff)));
  }

  NodeId to_half(Type type, NodeId a) const {
    const auto upper = [&](NodeId word) { return g_.with_number(V::ShrBy, 16, word); };
    const NodeId rounded = type == Type::F16
                               ? g_.apply(V::SpreadHalves, g_.apply(V::ToF16, a))
                               : upper(g_.apply(V::Add, g_.with_constant(V::Add, a, 0x7fff),
                                                g_.with_constant(V::And, upper(a), 1)));
    return g_.select(compare(Mod::Unordered, a, a), g_.constant(0x7fffU), rounded);
  }

  Graph& g_;
};

/// Narrow operands are extended to words first, and the caller cuts the result back.
class Integers {
 public:
  Integers(Graph& graph, const isa::Operation& operation, std::array<NodeId, 4> sources)
      : g_(graph),
        operation_(operation),
        is_signed_(is_signed(operation.type)),
        in_(sources),
        a_(extend(graph, sources[0], operation.source)),
        b_(sources[1] == 0 ? 0 : extend(graph, sources[1], operation.source)) {}

  NodeId compute() const {
    switch (operation_.op) {
      case Op::Cvt: return a_;
      case Op::Add: return g_.apply(V::Add, a_, b_);
      case Op::Sub: return g_.apply(V::Sub, a_, b_);
      case Op::Neg: return negated();
      case Op::Abs: return g_.apply(V::MaxSigned, a_, negated());
      case Op::Mul: return product();
      case Op::Mad: return product() == 0 ? 0 : g_.apply(V::Add, product(), in_[2]);
      case Op::Min: return g_.apply(is_signed_ ? V::MinSigned : V::MinUnsigned, a_, b_);
      case Op::Max: return g_.apply(is_signed_ ? V::MaxSigned : V::MaxUnsigned, a_, b_);
      case Op::And: return g_.apply(V::And, a_, b_);
      case Op::Or: return g_.apply(V::Or, a_, b_);
      case Op::Xor: return g_.apply(V::Xor, a_, b_);
      case Op::Not: return g_.invert(a_);
      case Op::Shl: return shifted(V::Shl, V::ShlBy);
      case Op::Shr: return is_signed_ ? shifted(V::Sar, V::SarBy) : shifted(V::Shr, V::ShrBy);
      case Op::Setp: return comparison();
      case Op::Bfe: return field();
      case Op::Lop3: return g_.constant_in(in_[3]) ? look_up(*g_.constant_in(in_[3]) & 0xff, 0) : 0;
      case Op::Prmt: return permuted();
      default: return 0;
    }
  }

 private:
  NodeId negated() const { return g_.apply(V::Sub, g_.constant(0U), a_); }

  NodeId product() const {
    const bool is_word = size_of(operation_.type) == 4;
    if (operation_.variant == Mod::Lo || (operation_.variant == Mod::Wide && !is_word))
      return g_.apply(V::Mul, a_, b_);
    if (operation_.variant != Mod::Hi || operation_.type != Type::U32) return 0;
    const auto odd = [&](NodeId word) { return g_.with_number(V::ShuffleWords, 0xf5, word, word); };
    return g_.with_number(V::Blend, 0xaa, odd(g_.apply(V::MulEven, a_, b_)),
                          g_.apply(V::MulEven, odd(a_), odd(b_)));
  }

  NodeId shifted(V by_vector, V by_number) const {
    const std::optional<u32> count = g_.constant_in(in_[1]);
    return count ? g_.with_number(by_number, std::min(*count, 32U), a_)
                 : g_.apply(by_vector, a_, in_[1]);
  }

  NodeId comparison() const {
    const auto greater = [&](NodeId x, NodeId y) {
      return is_signed_ ? g_.apply(V::Greater, x, y)
                        : g_.invert(g_.apply(V::Equal, g_.apply(V::MinUnsigned, x, y), x));
    };
    switch (operation_.variant) {
      case Mod::Eq: return g_.apply(V::Equal, a_, b_);
      case Mod::Ne: return g_.invert(g_.apply(V::Equal, a_, b_));
      case Mod::Lt:
      case Mod::Lo: return greater(b_, a_);
      case Mod::Gt:
      case Mod::Hi: return greater(a_, b_);
      case Mod::Le:
      case Mod::Ls: return g_.invert(greater(a_, b_));
      default: return g_.invert(greater(b_, a_));
    }
  }

  NodeId field() const {
    const u32 start = g_.constant_in(in_[1]).value_or(32);
    const u32 length = g_.constant_in(in_[2]).value_or(0);
    if (start >= 32 || length == 0 || length > 32 - start) return 0;
    return g_.with_number(is_signed_ ? V::SarBy : V::ShrBy, 32 - length,
                          g_.with_number(V::ShlBy, 32 - start - length, a_));
  }

  /// The function of the sources from `first` on that has a truth table.
  NodeId look_up(u32 table, std::size_t first) const {
    const u32 entries = 8U >> first;
    if (table == 0 || table == (1U << entries) - 1) return g_.constant(table == 0 ? 0 : ~u32{0});
    // f is f(0) ^ (x & (f(0) ^ f(1))).
    const u32 all = (1U << entries / 2) - 1;
    const u32 without = table & all;
    const u32 change = without ^ table >> entries / 2;
    if (change == 0) return look_up(without, first + 1);
    const NodeId term =
        change == all ? in_[first] : g_.apply(V::And, in_[first], look_up(change, first + 1));
    return without == 0 ? term : g_.apply(V::Xor, term, look_up(without, first + 1));
  }

  NodeId permuted() const {
    const std::optional<u32> selectors = g_.constant_in(in_[2]);
    if (operation_.variant != Mod::None || !selectors || (*selectors & 0x8888) != 0) return 0;
    const auto bytes_of = [&](u32 source) {
      u32 picks = 0;
      for (u32 i = 0; i < 4; ++i) {
        const u32 selector = *selectors >> 4 * i & 7;
        picks |= (selector / 4 == source ? selector % 4 : 0x80) << 8 * i;
      }
      return g_.with_number(V::ShuffleBytes, picks, in_[source]);
    };
    return g_.apply(V::Or, bytes_of(0), bytes_of(1));
  }

  Graph& g_;
  const isa::Operation& operation_;
  bool is_signed_;
  std::array<NodeId, 4> in_;
  NodeId a_;
  NodeId b_;
};

NodeId logic(Graph& graph, Op op, NodeId a, NodeId b) {
  if (op == Op::Not) return graph.invert(a);
  return op == Op::Mov ? a
                       : graph.apply(op == Op::Or    ? V::Or
                                     : op == Op::Xor ? V::Xor
                                                     : V::And,
                                     a, b);
}

}  // namespace

NodeId extend(Graph& graph, NodeId word, Type type, u32 bits) {
  const auto own = static_cast<u32>(8 * size_of(type));
  if (own >= 32) return word;
  if (!is_signed(type) || own == bits) return graph.with_constant(V::And, word, (1U << own) - 1);
  word = graph.with_number(V::SarBy, 32 - own, graph.with_number(V::ShlBy, 32 - own, word));
  return bits == 32 ? word : graph.with_constant(V::And, word, (1U << bits) - 1);
}

NodeId compute(Graph& graph, const Step& step, std::span<const Value> sources) {
  const isa::Operation& operation = step.operation;
  std::array<NodeId, 4> in{};
  if (sources.size() > in.size() || step.out[0].bits == 64) return 0;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if ((in[i] = sources[i].node) == 0) return 0;
  }
  if (operation.type == Type::Pred) return logic(graph, operation.op, in[0], in[1]);
  if (!is_ordinary(operation) || operation.reads_carry) return 0;

  if (is_float(operation.type) || is_float(operation.source)) {
    const Floats floats(graph);
    if (operation.op == Op::Cvt) return floats.convert(operation, in[0], in[1]);
    if (operation.type != Type::F32 || operation.source != Type::F32) return 0;
    return floats.compute(operation, graph.raw(in[0]), graph.raw(in[1]), graph.raw(in[2]));
  }
  const NodeId result = Integers(graph, operation, in).compute();
  if (result == 0 || operation.op == Op::Setp || operation.variant == Mod::Wide) return result;
  return extend(graph, result, operation.type, step.out[0].bits);
}

}  // namespace ptxgen::cpu::jit
