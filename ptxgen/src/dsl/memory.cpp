#include <bit>
#include <ptxgen/dsl/math.hpp>
#include <ptxgen/dsl/memory.hpp>

#include "dsl/arithmetic.hpp"
#include "isa/semantics.hpp"

namespace ptxgen::detail {
namespace {

using isa::Mod;
using isa::modifier_for;
using isa::Op;

constexpr int kWidestAccess = 16;
constexpr int kMostFloats = 4096;

Pointer shifted(Pointer pointer, s64 bytes) {
  pointer.offset += bytes;
  return pointer;
}

/// The modifiers of a load or a store.
isa::Modifiers access(const Pointer& pointer, Type element, int count, Site site) {
  if ((count != 1 && count != 2 && count != 4) || count * size_of(element) > kWidestAccess) {
    pointer.base.emitter->fail(
        site, "an access moves 1, 2 or 4 elements and at most 16 bytes, not {} of {}", count,
        name_of(element));
  }
  const Type stored = is_half(element) ? Type::B16 : is_fp8(element) ? Type::B8 : element;
  return {modifier_for(pointer.space),
          count == 4   ? Mod::V4
          : count == 2 ? Mod::V2
                       : Mod::None,
          modifier_for(stored)};
}

ir::Operand data_operand(Emitter& emitter, std::span<const Value> values, Site site) {
  return values.size() == 1 ? emitter.register_for({values[0], site})
                            : emitter.vector(values, site);
}

/// How floats in memory are cut into accesses: f32 as themselves, and narrower ones in pairs, or
/// fp8 in fours.
struct FloatAccesses {
  Type unit;
  int units_per_access;
  int accesses;

  FloatAccesses(const Emitter& emitter, Type element, int count, Site site)
      : unit(element == Type::F32 || count == 1 ? element
             : is_fp8(element) && count == 2    ? Type::U16
                                                : Type::U32) {
    if (element != Type::F32 && !is_half(element) && !is_fp8(element))
      emitter.fail(site, "the elements must be f32, f16, bf16 or fp8, not {}", name_of(element));
    if (count < 1 || count > kMostFloats || !std::has_single_bit(static_cast<unsigned>(count)))
      emitter.fail(site, "the count must be a power of two, not {}, and up to {}", count,
                   kMostFloats);
    const int units = count * size_of(element) / size_of(unit);
    units_per_access = std::min(units, 4);
    accesses = units / units_per_access;
  }
};

}  // namespace

Pointer select(const Use& condition, const Pointer& a, const Pointer& b) {
  const auto address = [&](const Pointer& pointer) {
    const Use offset{Value::constant(Type::U64, static_cast<u64>(pointer.offset)), condition.site};
    return Use{apply(Binary::Add, {pointer.base, condition.site}, offset), condition.site};
  };
  const Use first = address(a);
  return {a.space, select(condition, first, address(b))};
}

Pointer advance(const Pointer& pointer, const Use& index, int element_bytes) {
  const Type type = index.value.type;
  if (index.value.is_constant()) {
    return shifted(pointer, static_cast<s64>(isa::extend(index.value.bits, type) *
                                             static_cast<u64>(element_bytes)));
  }
  const Site site = index.site;
  const Use base{pointer.base, site};
  const auto size_as = [&](Type wanted) {
    return Use{literal(wanted, Type::S32, bits_of(element_bytes), site), site};
  };
  Pointer result = pointer;
  if (pointer.space == Space::Global && size_of(type) == 4) {
    result.base = evaluate_or_emit(Type::U64, Op::Mad, {Mod::Wide, modifier_for(type)},
                                   {index, size_as(type), base});
  } else {
    const Type wanted = pointer.base.type;
    result.base = multiply_add({convert(wanted, index), site}, size_as(wanted), base);
  }
  return result;
}

std::vector<Value> load(const Pointer& from, int count, const Use& when, const Use& otherwise) {
  Emitter& emitter = *from.base.emitter;
  const Site site = when.site;
  const isa::Modifiers modifiers = access(from, otherwise.value.type, count, site);
  const ir::Atom guard = emitter.guard(when);
  std::vector<Value> values;
  for (int i = 0; i < count; ++i) {
    values.push_back(emitter.temporary(otherwise.value.type));
    if (guard) emitter.move(values.back(), otherwise);
  }
  emitter.emit(site, Op::Ld, modifiers,
               {data_operand(emitter, values, site), emitter.address(from, site)}, guard);
  return values;
}

void store(const Pointer& to, std::span<const Value> values, const Use& when) {
  Emitter& emitter = *to.base.emitter;
  const Site site = when.site;
  if (values.empty()) emitter.fail(site, "there is nothing to store");
  const isa::Modifiers modifiers =
      access(to, values[0].type, static_cast<int>(values.size()), site);
  const ir::Atom guard = emitter.guard(when);
  emitter.emit(site, Op::St, modifiers,
               {emitter.address(to, site), data_operand(emitter, values, site)}, guard);
}

Vals<f32> load_floats(const Pointer& from, Type element, int count, const Use& when) {
  Emitter& emitter = *from.base.emitter;
  const Emitter::Blame blame(emitter, when.site);
  const FloatAccesses plan(emitter, element, count, when.site);
  const Use zero{Value::constant(plan.unit, 0), when.site};
  Vals<f32> floats;
  for (int i = 0; i < plan.accesses; ++i) {
    for (const Value& unit :
         load(shifted(from, s64{i} * kWidestAccess), plan.units_per_access, when, zero)) {
      if (plan.unit == element) {
        floats.emplace_back(convert(Type::F32, {unit, when.site}));
        continue;
      }
      const Val<u32> word(convert(Type::U32, {unit, when.site}));
      for (int byte = 0; byte < size_of(plan.unit); byte += 2 * size_of(element)) {
        const auto [first, second] = unpack(element, word >> 8 * byte);
        floats.push_back(first);
        floats.push_back(second);
      }
    }
  }
  return floats;
}

void store_floats(const Pointer& to, Type element, const Vals<f32>& values, const Use& when) {
  Emitter& emitter = *to.base.emitter;
  const Emitter::Blame blame(emitter, when.site);
  const FloatAccesses plan(emitter, element, static_cast<int>(values.size()), when.site);
  auto next = values.begin();
  const auto next_pair = [&] {
    const Val<f32>& first = *next++;
    return pack(element, first, *next++);
  };
  for (int i = 0; i < plan.accesses; ++i) {
    std::vector<Value> units;
    for (int j = 0; j < plan.units_per_access; ++j) {
      if (plan.unit == element) {
        units.push_back(convert(element, {next++->untyped(), when.site}));
        continue;
      }
      const Val<u32> lower = next_pair();
      const bool has_two_pairs = is_fp8(element) && plan.unit == Type::U32;
      const Val<u32> word = has_two_pairs ? fma(next_pair(), 1 << 16, lower) : lower;
      units.push_back(convert(plan.unit, {word.untyped(), when.site}));
    }
    store(shifted(to, s64{i} * kWidestAccess), units, when);
  }
}

namespace {

Value emit_atomic(Mod operation, Type as, const Pointer& at, std::initializer_list<Use> sources) {
  Emitter& emitter = *at.base.emitter;
  const Site site = sources.begin()->site;
  const Value old = emitter.temporary(sources.begin()->value.type);
  std::vector<ir::Operand> operands{emitter.atom({old, site}), emitter.address(at, site)};
  for (const Use& source : sources) operands.emplace_back(emitter.atom(source));
  emitter.emit(site, Op::Atom, {modifier_for(at.space), operation, modifier_for(as)},
               std::move(operands));
  return old;
}

}  // namespace

Value atomic(Atomic operation, const Pointer& at, const Use& value) {
  constexpr Mod kOperations[] = {Mod::Add, Mod::Min, Mod::Max, Mod::And,
                                 Mod::Or,  Mod::Xor, Mod::Exch};
  Type as = value.value.type;
  if (operation == Atomic::Add && as == Type::S64) as = Type::U64;
  if (operation == Atomic::Exchange || (operation >= Atomic::And && is_integer(as)))
    as = isa::untyped_of_size(size_of(as));
  return emit_atomic(kOperations[static_cast<std::size_t>(operation)], as, at, {value});
}

Value compare_and_swap(const Pointer& at, const Use& expected, const Use& desired) {
  return emit_atomic(Mod::Cas, isa::untyped_of_size(size_of(expected.value.type)), at,
                     {expected, desired});
}

}  // namespace ptxgen::detail
