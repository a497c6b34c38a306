#include <ptxgen/dsl/packed.hpp>

#include "dsl/emitter.hpp"

namespace ptxgen {
namespace {

using detail::Emitter;
using isa::Mod;
using isa::Op;

constexpr u32 kOnes = 0x3f80'3f80;
constexpr u32 kSigns = 0x8000'8000;

Emitter& emitter_for(std::initializer_list<Packed> operands) {
  const Packed& first = *operands.begin();
  Emitter* emitter = nullptr;
  for (const Packed& operand : operands) {
    if (!detail::is_half(operand.element) || operand.element != first.element) {
      throw BuildError(operand.site,
                       fmt::format("packed operands are all f16 or all bf16, not {} and {}",
                                   name_of(first.element), name_of(operand.element)));
    }
    if (operand.word.untyped().emitter != nullptr) emitter = operand.word.untyped().emitter;
  }
  if (emitter == nullptr) throw BuildError(first.site, "packed operands cannot all be constants");
  return *emitter;
}

Packed compute(Op op, Mod rounding, std::initializer_list<Packed> operands) {
  Emitter& emitter = emitter_for(operands);
  const Packed& first = *operands.begin();
  std::vector<ir::Atom> sources;
  for (const Packed& operand : operands)
    sources.push_back(emitter.register_for({operand.word.untyped(), operand.site}));
  const Mod type = first.element == Type::F16 ? Mod::F16x2 : Mod::BF16x2;
  return {first.element,
          Val<u32>(emitter.compute(Type::U32, first.site, op, {rounding, type}, sources)),
          first.site};
}

/// Before sm_90, bf16 has an fma but no add or multiply.
bool has_only_fma(const Packed& a, const Packed& b) {
  return emitter_for({a, b}).target().sm < 90 && a.element == Type::BF16;
}

Packed bf16_pair(u32 word) { return {Type::BF16, constant<u32>(word)}; }

}  // namespace

Packed operator+(const Packed& a, const Packed& b) {
  return has_only_fma(a, b) ? fma(a, bf16_pair(kOnes), b) : compute(Op::Add, Mod::Rn, {a, b});
}

Packed operator-(const Packed& a, const Packed& b) {
  return has_only_fma(a, b) ? fma(b, bf16_pair(kOnes | kSigns), a)
                            : compute(Op::Sub, Mod::Rn, {a, b});
}

Packed operator*(const Packed& a, const Packed& b) {
  return has_only_fma(a, b) ? fma(a, b, bf16_pair(kSigns)) : compute(Op::Mul, Mod::Rn, {a, b});
}

Packed fma(const Packed& a, const Packed& b, const Packed& c) {
  return compute(Op::Fma, Mod::Rn, {a, b, c});
}

Packed min(const Packed& a, const Packed& b) { return compute(Op::Min, Mod::None, {a, b}); }
Packed max(const Packed& a, const Packed& b) { return compute(Op::Max, Mod::None, {a, b}); }

}  // namespace ptxgen
