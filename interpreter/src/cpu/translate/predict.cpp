// Integer instructions on shapes.
#include "cpu/translate/arithmetic.hpp"

namespace ptxgen::cpu::jit {
namespace {

using isa::Mod;
using isa::Op;
using Result = Shapes::Result;

/// What a comparison gives if its first operand is less, equal or greater.
std::array<bool, 3> outcomes_of(Mod how) {
  const auto is = [how](auto... some) { return ((how == some) || ...); };
  return {is(Mod::Lt, Mod::Lo, Mod::Le, Mod::Ls, Mod::Ne),
          is(Mod::Eq, Mod::Le, Mod::Ls, Mod::Ge, Mod::Hs),
          is(Mod::Gt, Mod::Hi, Mod::Ge, Mod::Hs, Mod::Ne)};
}

class Predictor {
 public:
  Predictor(Shapes& shapes, Scalars& scalars, LaneMask lanes, const isa::Operation& operation,
            std::span<const Value> sources)
      : shapes_(shapes),
        scalars_(scalars),
        lanes_(lanes),
        operation_(operation),
        sources_(sources),
        is_signed_(is_signed(operation.source)) {}

  std::optional<KnownMask> logic() const {
    const KnownMask a = *sources_.front().mask;
    const KnownMask b = *sources_.back().mask;
    const Op op = operation_.op;
    return KnownMask{op == Op::Or    ? a.lanes | b.lanes
                     : op == Op::Xor ? a.lanes ^ b.lanes
                     : op == Op::Not ? lanes_ - a.lanes
                                     : a.lanes & b.lanes,
                     scalars_.both(a.proof, b.proof)};
  }

  std::optional<KnownMask> comparison() const {
    const auto [if_less, if_equal, if_greater] = outcomes_of(operation_.variant);
    KnownMask known{if_equal ? lanes_ : LaneMask()};
    for (std::size_t a = 0; a < 2; ++a) {
      if ((a == 0 ? if_less : if_greater) == if_equal) continue;
      const std::optional<KnownMask> less = shapes_.less(in(a), in(1 - a), is_signed_);
      if (!less) return std::nullopt;
      known = {known.lanes ^ less->lanes, scalars_.both(known.proof, less->proof)};
    }
    return known;
  }

  Result truth() const {
    if (in(0).bits != 32 || !in(0).is_uniform() || !in(1).is_uniform()) return std::nullopt;
    const std::array wide{*shapes_.widen(in(0), is_signed_), *shapes_.widen(in(1), is_signed_)};
    const auto less = [&](std::size_t a) {
      return shapes_.sign(shapes_.subtract(wide[a], wide[1 - a]));
    };
    const auto [if_less, if_equal, if_greater] = outcomes_of(operation_.variant);
    Shape truth = shapes_.constant(32, if_equal);
    for (std::size_t a = 0; a < 2; ++a) {
      if ((a == 0 ? if_less : if_greater) == if_equal) continue;
      truth = if_equal ? shapes_.subtract(truth, less(a)) : shapes_.add(truth, less(a));
    }
    return truth;
  }

  Result integer() const {
    const Shape& a = in(0);
    switch (operation_.op) {
      case Op::Add: return shapes_.add(a, in(1));
      case Op::Sub: return shapes_.subtract(a, in(1));
      case Op::Neg: return shapes_.subtract(shapes_.constant(a.bits, 0), a);
      case Op::Not: return shapes_.subtract(shapes_.constant(a.bits, ~u64{0}), a);
      case Op::Mul: return product();
      case Op::Mad: return with(product(), &Shapes::add, in(2));
      case Op::Div: return shapes_.divide(a, in(1), is_signed_);
      case Op::Rem: return remainder();
      case Op::Shl:
      case Op::Shr: return shifted();
      case Op::And: return shapes_.bitwise(Scalar::Op::And, a, in(1));
      case Op::Or: return shapes_.bitwise(Scalar::Op::Or, a, in(1));
      case Op::Xor: return shapes_.bitwise(Scalar::Op::Xor, a, in(1));
      case Op::Min: return shapes_.extreme(Scalar::Op::Min, a, in(1), is_signed_);
      case Op::Max: return shapes_.extreme(Scalar::Op::Max, a, in(1), is_signed_);
      case Op::Cvt:
        if (size_of(operation_.type) == size_of(operation_.source)) return a;
        return a.bits == 64 ? shapes_.narrow(a) : shapes_.widen(a, is_signed_);
      default: return std::nullopt;
    }
  }

 private:
  const Shape& in(std::size_t index) const { return *sources_[index].shape; }
  Result with(const Result& a, Shape (Shapes::*op)(const Shape&, const Shape&),
              const Shape& b) const {
    return a ? Result((shapes_.*op)(*a, b)) : std::nullopt;
  }

  Result product() const {
    if (operation_.variant == Mod::Lo) return shapes_.multiply(in(0), in(1));
    if (in(0).bits == 64) return std::nullopt;
    const Result a = shapes_.widen(in(0), is_signed_);
    const Result b = shapes_.widen(in(1), is_signed_);
    const Result wide = a && b ? shapes_.multiply(*a, *b) : std::nullopt;
    if (operation_.variant == Mod::Wide || !wide) return wide;
    const Result high = wide->is_uniform() ? shapes_.shift_right(*wide, 32, is_signed_) : Result();
    return high ? shapes_.narrow(*high) : high;
  }

  Result remainder() const {
    const Result quotient = shapes_.divide(in(0), in(1), is_signed_);
    const Result most = quotient ? shapes_.multiply(*quotient, in(1)) : quotient;
    return most ? shapes_.subtract(in(0), *most) : most;
  }

  Result shifted() const {
    if (!in(1).is_uniform()) return std::nullopt;
    const Shape counts = shapes_.frozen(in(1));
    const u64 count = counts.offsets->front();
    if (count >= in(0).bits) return std::nullopt;
    Result result = operation_.op == Op::Shr
                        ? shapes_.shift_right(in(0), count, is_signed_)
                        : shapes_.multiply(in(0), shapes_.constant(in(0).bits, u64{1} << count));
    if (result) result->proof = scalars_.both(result->proof, counts.proof);
    return result;
  }

  Shapes& shapes_;
  Scalars& scalars_;
  LaneMask lanes_;
  const isa::Operation& operation_;
  std::span<const Value> sources_;
  bool is_signed_;
};

}  // namespace

Value predict(Shapes& shapes, Scalars& scalars, LaneMask lanes, const Step& step,
              std::span<const Value> sources) {
  const isa::Operation& operation = step.operation;
  const Predictor predictor(shapes, scalars, lanes, operation, sources);
  const auto all_have = [&](auto Value::*fact) {
    return std::all_of(sources.begin(), sources.end(),
                       [&](const Value& source) { return (source.*fact).has_value(); });
  };
  if (operation.type == Type::Pred)
    return {.mask = all_have(&Value::mask) ? predictor.logic() : std::nullopt};
  const auto fits = [](Type type, Slot slot) {
    return !is_float(type) && size_of(type) >= 4 && slot.bits == 8 * size_of(type);
  };
  if (!is_ordinary(operation) || !all_have(&Value::shape) || !fits(operation.source, step.in[0]))
    return {};
  if (operation.op == Op::Setp) return {.mask = predictor.comparison(), .truth = predictor.truth()};
  if (operation.op == Op::Cvt && !fits(operation.type, step.out[0])) return {};
  return {.shape = predictor.integer()};
}

}  // namespace ptxgen::cpu::jit
