// Conversions of e4m3 and e5m2: instructions from sm_89, and integer arithmetic before.
#include "dsl/fp8.hpp"

#include <cmath>
#include <ptxgen/dsl/math.hpp>

#include "dsl/arithmetic.hpp"
#include "isa/floats.hpp"

namespace ptxgen {
namespace {

using detail::Emitter;
using detail::evaluate_or_emit;
using isa::Mod;

bool has_instructions(const Emitter* emitter) {
  return emitter == nullptr || emitter->target().sm >= 89;
}

Mod pair_of(Type element) { return element == Type::E4M3 ? Mod::E4m3x2 : Mod::E5m2x2; }

Val<u32> narrow_by_integers(Type element, const Val<f32>& x) {
  const int fraction_bits = element == Type::E4M3 ? 3 : 2;
  const int bias = element == Type::E4M3 ? 7 : 15;
  const Val<f32> size = min(abs(x), static_cast<f32>(isa::largest_finite(element)));
  // The last place of this number is that of a subnormal, so the addition does the rounding.
  const f32 rounder = std::ldexp(1.0F, 24 - bias - fraction_bits);
  const Val<u32> subnormal = bitcast<u32>(size + rounder) - bits_of(rounder);
  const int dropped = 23 - fraction_bits;
  const Val<u32> rebiased = bitcast<u32>(size) - ((127 - bias) << 23);
  const Val<u32> is_odd = rebiased >> dropped & 1;
  const Val<u32> normal = (rebiased + ((1 << (dropped - 1)) - 1) + is_odd) >> dropped;
  const Val<u32> unsigned_code = select(size < std::ldexp(1.0F, 1 - bias), subnormal, normal);
  const Val<u32> code = mask_and_merge(bitcast<u32>(x) >> 24, 0x80, unsigned_code);
  return select(is_nan(x), 0x7f, code);
}

}  // namespace

Val<u32> detail::narrow_to_fp8(Type element, Arg<f32> first, Arg<f32> second) {
  Emitter* emitter = emitter_of({first, second});
  if (has_instructions(emitter)) {
    const isa::Modifiers modifiers{Mod::Rn, Mod::Satfinite, pair_of(element), Mod::F32};
    return cast<u32>(
        Val<u16>(evaluate_or_emit(Type::U16, isa::Op::Cvt, modifiers, {second, first})));
  }
  const Emitter::Blame blame(*emitter, first.site);
  const Val<u32> lower = narrow_by_integers(element, Val<f32>(first));
  return fma(narrow_by_integers(element, Val<f32>(second)), 256, lower);
}

Packed widen_fp8(Type element, Arg<u32> word) {
  const Site site = word.site;
  if (!is_fp8(element))
    throw BuildError(site, fmt::format("only e4m3 and e5m2 are widened, not {}", name_of(element)));
  if (has_instructions(word.value.emitter)) {
    const Arg<u16> pair(cast<u16>(Val<u32>(word), site), site);
    const isa::Modifiers modifiers{Mod::Rn, Mod::F16x2, pair_of(element)};
    return {Type::F16, Val<u32>(evaluate_or_emit(Type::U32, isa::Op::Cvt, modifiers, {pair})),
            site};
  }
  const Emitter::Blame blame(*word.value.emitter, site);
  // An e5m2 is the upper byte of an f16.
  const Val<u32> upper(evaluate_or_emit(Type::U32, isa::Op::Prmt, {Mod::B32},
                                        {word, Arg<u32>(0), Arg<u32>(0x1404)}));
  if (element == Type::E5M2) return {Type::F16, upper, site};
  // With its fields moved into place, an e4m3 is 256 times too small. Only a NaN carries into the
  // exponent's top bit.
  const Val<u32> size = upper >> 1 & 0x3f80'3f80;
  const Val<u32> with_nans = mask_and_merge(size + 0x0080'0080, 0x4000'4000, size);
  const Packed small{Type::F16, mask_and_merge(upper, 0x8000'8000, with_nans), site};
  return small * Packed{Type::F16, pack(Type::F16, 256.0F, 256.0F)};
}

}  // namespace ptxgen
