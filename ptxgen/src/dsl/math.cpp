#include <numbers>
#include <ptxgen/dsl/math.hpp>

#include "dsl/arithmetic.hpp"
#include "dsl/fp8.hpp"
#include "isa/floats.hpp"

namespace ptxgen {
namespace {

using detail::Binary;
using detail::Emitter;
using detail::evaluate_or_emit;
using detail::is_half;
using detail::Unary;
using detail::Use;
using detail::Value;
using isa::Mod;
using isa::modifier_for;
using isa::Op;

/// Whether the target converts to bf16, and two floats at once.
bool has_ampere_conversions(const Emitter* emitter) {
  return emitter == nullptr || emitter->target().sm >= 80;
}

Value bf16_by_integers(const Val<f32>& x) {
  const Val<u32> bits = bitcast<u32>(x);
  const Val<u32> is_odd = (bits >> 16) & 1;
  const Val<u32> rounded = (bits + 0x7fff + is_odd) >> 16;
  return bitcast<bf16>(cast<u16>(select(is_nan(x), 0x7fff, rounded))).untyped();
}

Value narrow(Type to, const Use& x) {
  Emitter* emitter = x.value.emitter;
  if (to == Type::F16 || has_ampere_conversions(emitter)) {
    return evaluate_or_emit(to, Op::Cvt, {Mod::Rn, modifier_for(to), Mod::F32}, {x});
  }
  const Emitter::Blame blame(*emitter, x.site);
  return bf16_by_integers(Val<f32>(x.value));
}

Value widen(const Use& half) {
  if (half.value.type == Type::F16)
    return evaluate_or_emit(Type::F32, Op::Cvt, {Mod::F32, Mod::F16}, {half});
  const Value bits = evaluate_or_emit(Type::U32, Op::Cvt, {Mod::U32, Mod::U16}, {half});
  const Value shifted =
      apply(Binary::Shl, {bits, half.site}, {Value::constant(Type::U32, 16), half.site});
  return detail::reinterpret(Type::F32, {shifted, half.site});
}

void require_half(Type element, const Use& use) {
  if (!is_half(element))
    throw BuildError(use.site,
                     fmt::format("only f16, bf16 and fp8 come in pairs, not {}", name_of(element)));
}

}  // namespace

Value detail::convert(Type to, const Use& a) {
  const Type from = a.value.type;
  const auto number = [&](Type type, u64 n) {
    return Use{literal(type, Type::U64, n, a.site), a.site};
  };
  if (to == from) return snapshot(a);
  if (is_fp8(from)) {
    const Val<u32> byte = cast<u32>(Val<u8>(reinterpret(Type::U8, a)), a.site);
    const Val<u32> halves = widen_fp8(from, {byte, a.site}).word;
    return convert(to, {bitcast<f16>(cast<u16>(halves, a.site)).untyped(), a.site});
  }
  if (is_fp8(to)) {
    const Val<u32> pair = narrow_to_fp8(to, {Val<f32>(convert(Type::F32, a)), a.site}, 0.0F);
    return reinterpret(to, {cast<u8>(pair, a.site).untyped(), a.site});
  }
  if (from == Type::Pred) return select(a, number(to, 1), number(to, 0));
  if (is_half(from)) return convert(to, {widen(a), a.site});
  if (to == Type::Pred) {
    if (size_of(from) == 1) return convert(to, {convert(Type::U32, a), a.site});
    return apply(Binary::Ne, a, number(from, 0));
  }
  if (to == Type::BF16 || (to == Type::F16 && from == Type::F32))
    return narrow(to, {convert(Type::F32, a), a.site});
  if (is_integer(to) && is_integer(from) && size_of(to) == size_of(from)) return reinterpret(to, a);
  const bool is_exact = is_integer(to) ? is_integer(from) : to == Type::F64 && from == Type::F32;
  const Mod rounding = is_exact ? Mod::None : is_integer(to) ? Mod::Rzi : Mod::Rn;
  return evaluate_or_emit(to, Op::Cvt, {rounding, modifier_for(to), modifier_for(from)}, {a});
}

Value detail::reinterpret(Type to, const Use& a) {
  if (to == Type::Pred || a.value.type == Type::Pred)
    throw BuildError(a.site, "a predicate has no bits; use cast()");
  if (a.value.is_constant() || register_type(to) == register_type(a.value.type)) {
    Value same = snapshot(a);
    same.type = to;
    return same;
  }
  const Value copy = a.value.emitter->temporary(to);
  a.value.emitter->move(copy, a);
  return copy;
}

Val<u64> mul_wide(Arg<u32> a, Arg<u32> b) { return Val<u64>(apply(Binary::MulWide, a, b)); }
Val<s64> mul_wide(Arg<s32> a, Arg<s32> b) { return Val<s64>(apply(Binary::MulWide, a, b)); }

Val<u32> count_pieces(Arg<u32> size, Arg<u32> piece) {
  const Use spare{apply(Binary::Sub, piece, Arg<u32>(1, piece.site)), piece.site};
  return Val<u32>(apply(Binary::Div, {apply(Binary::Add, size, spare), size.site}, piece));
}

Val<bool> is_nan(Arg<f32> x) { return Val<bool>(apply(Binary::Ne, x, x)); }

Val<f32> exp2_approx(Arg<f32> x) { return Val<f32>(apply(Unary::Exp2, x)); }
Val<f32> log2_approx(Arg<f32> x) { return Val<f32>(apply(Unary::Log2, x)); }
Val<f32> rcp_approx(Arg<f32> x) { return Val<f32>(apply(Unary::Rcp, x)); }
Val<f32> rsqrt_approx(Arg<f32> x) { return Val<f32>(apply(Unary::Rsqrt, x)); }
Val<f32> sin_approx(Arg<f32> x) { return Val<f32>(apply(Unary::Sin, x)); }
Val<f32> cos_approx(Arg<f32> x) { return Val<f32>(apply(Unary::Cos, x)); }
Val<f32> tanh_approx(Arg<f32> x) { return Val<f32>(apply(Unary::Tanh, x)); }

Val<f32> exp_approx(Arg<f32> x) {
  const Val<f32> scaled(apply(Binary::Mul, x, Arg<f32>(std::numbers::log2e_v<f32>, x.site)));
  return exp2_approx({scaled, x.site});
}

Val<f32> tanh_precise(Arg<f32> x) {
  const Val<f32> own(x);
  const Val<f32> square = own * own;
  const Val<f32> series = fma(fma(square, -17.0F / 315, 2.0F / 15), square, -1.0F / 3);
  const Val<f32> near_zero = fma(own * square, series, own);
  const Val<f32> power = exp2_approx(own * (2 * std::numbers::log2e_v<f32>));
  const Val<f32> elsewhere = fma(rcp_approx(power + 1.0F), -2.0F, 1.0F);
  return select(square < 0.0625F, near_zero, elsewhere);
}

Val<u32> mask_and_merge(Arg<u32> word, Arg<u32> mask, Arg<u32> more) {
  constexpr u32 kTable = (0xf0 & 0xcc) | 0xaa;
  return Val<u32>(
      evaluate_or_emit(Type::U32, Op::Lop3, {Mod::B32}, {word, mask, more, Arg<u32>(kTable)}));
}

Val<u32> pack(Type element, Arg<f32> first, Arg<f32> second) {
  if (is_fp8(element)) return detail::narrow_to_fp8(element, first, second);
  require_half(element, first);
  Emitter* emitter = detail::emitter_of({first, second});
  if (has_ampere_conversions(emitter)) {
    const Mod pair = element == Type::F16 ? Mod::F16x2 : Mod::BF16x2;
    return Val<u32>(
        evaluate_or_emit(Type::U32, Op::Cvt, {Mod::Rn, pair, Mod::F32}, {second, first}));
  }
  const Site site = first.site;
  const Value halves[] = {narrow(element, first), narrow(element, second)};
  const Value word = emitter->temporary(Type::U32);
  emitter->emit(site, Op::Mov, {Mod::B32},
                {emitter->atom({word, site}), emitter->vector(halves, site)});
  return Val<u32>(word);
}

std::pair<Val<f32>, Val<f32>> unpack(Type element, Arg<u32> word) {
  if (is_fp8(element)) return unpack(Type::F16, {widen_fp8(element, word).word, word.site});
  require_half(element, word);
  Emitter* emitter = word.value.emitter;
  if (emitter == nullptr) {
    const auto half = [&](int shift) {
      return constant<f32>(
          static_cast<f32>(isa::decode_float(word.value.bits >> shift & 0xffff, element)));
    };
    return {half(0), half(16)};
  }
  const Site site = word.site;
  const Emitter::Blame blame(*emitter, site);
  if (element == Type::BF16) {
    const Val<u32> both(word);
    return {bitcast<f32>(both << 16), bitcast<f32>(both & 0xffff0000)};
  }
  const Value halves[] = {emitter->temporary(element), emitter->temporary(element)};
  emitter->emit(site, Op::Mov, {Mod::B32}, {emitter->vector(halves, site), emitter->atom(word)});
  return {Val<f32>(widen({halves[0], site})), Val<f32>(widen({halves[1], site}))};
}

}  // namespace ptxgen
