// Operators, with the folding of constants.
#include <algorithm>
#include <bit>
#include <ptxgen/detail/untyped.hpp>

#include "dsl/arithmetic.hpp"
#include "isa/semantics.hpp"
#include "launch/describe.hpp"

namespace ptxgen::detail {
namespace {

using isa::Mod;
using isa::modifier_for;
using isa::Op;

/// The type of a bitwise instruction on values of `type`.
Mod bits_of_type(Type type) { return modifier_for(register_type(type)); }

bool is_constant(const Use& use, u64 bits) {
  return use.value.is_constant() && use.value.bits == bits;
}

/// A shorter way to an integer's or a predicate's result, where the right operand is a constant.
std::optional<Value> simplify(Binary operation, const Use& a, const Use& b) {
  const Type type = a.value.type;
  if (is_float(type) || !b.value.is_constant() || a.value.is_constant()) return std::nullopt;
  const u64 n = b.value.bits;
  const bool is_power = std::has_single_bit(n) && !is_signed(type);
  const Use log{Value::constant(Type::U32, static_cast<u64>(std::countr_zero(n))), b.site};
  const auto zero = [&] {
    a.value.emitter->atom(a);  // still an error if it is out of scope
    return Value::constant(type, 0);
  };
  switch (operation) {
    case Binary::Add:
    case Binary::Sub:
    case Binary::Or:
    case Binary::Xor:
    case Binary::Shl:
    case Binary::Shr:
      if (n == 0) return snapshot(a);
      break;
    case Binary::And:
      if (n == 0) return zero();
      if (type == Type::Pred) return snapshot(a);
      break;
    case Binary::Mul:
      if (n == 0) return zero();
      if (is_power) return apply(Binary::Shl, a, log);
      break;
    case Binary::Div:
      if (is_power) return apply(Binary::Shr, a, log);
      break;
    case Binary::Rem:
      if (is_power) return apply(Binary::And, a, {Value::constant(type, n - 1), b.site});
      break;
    default: break;
  }
  return std::nullopt;
}

bool commutes(Binary operation) {
  using enum Binary;
  return operation == Add || operation == Mul || operation == And || operation == Or ||
         operation == Xor;
}

}  // namespace

Value evaluate_or_emit(Type result, Op op, const isa::Modifiers& modifiers,
                       std::initializer_list<Use> sources) {
  if (Emitter* emitter = emitter_of(sources)) {
    const Site site = sources.begin()->site;
    Computation computation{op, modifiers};
    std::transform(sources.begin(), sources.end(), computation.sources.begin(),
                   [&](const Use& use) { return emitter->atom(use); });
    const bool is_repeatable = std::none_of(sources.begin(), sources.end(), [](const Use& use) {
      return use.value.kind == Value::Kind::Variable || is_float(use.value.type);
    });
    if (is_repeatable) return emitter->compute_once(result, site, computation);
    return emitter->compute(result, site, op, modifiers,
                            std::span(computation.sources).first(sources.size()));
  }
  isa::Sources bits{};
  std::transform(sources.begin(), sources.end(), bits.begin(),
                 [](const Use& use) { return use.value.bits; });
  const Type width = result == Type::Pred ? result : isa::untyped_of_size(size_of(result));
  return Value::constant(result, isa::extend(isa::evaluate({op, modifiers}, bits), width));
}

Value literal(Type type, Type written, u64 bits, Site site) {
  const Number number{written, bits};
  if (const std::optional<Number> converted = number.converted_to(type))
    return Value::constant(type, converted->bits);
  throw BuildError(site, fmt::format("{} does not fit {}", describe(number), name_of(type)));
}

Value snapshot(const Use& use) {
  const Value& value = use.value;
  if (value.is_constant()) return value;
  value.emitter->atom(use);
  if (value.kind == Value::Kind::Temporary) return value;
  const Value copy = value.emitter->temporary(value.type);
  value.emitter->move(copy, use);
  return copy;
}

void assign(const Value& variable, const Use& source) { variable.emitter->move(variable, source); }

Value apply(Unary operation, const Use& a) {
  const Type type = a.value.type;
  const Mod t = modifier_for(type);
  const auto make = [&](Op op, const isa::Modifiers& modifiers) {
    return evaluate_or_emit(type, op, modifiers, {a});
  };
  const auto approximate = [&](Op op) { return make(op, {Mod::Approx, Mod::Ftz, t}); };
  switch (operation) {
    case Unary::Negate:
      if (is_float(type)) return make(Op::Neg, {t});
      return apply(Binary::Sub, {Value::constant(type, 0), a.site}, a);
    case Unary::Not: return make(Op::Not, {bits_of_type(type)});
    case Unary::Abs: return make(Op::Abs, {t});
    case Unary::Sqrt: return make(Op::Sqrt, {Mod::Rn, t});
    case Unary::Exp2: return approximate(Op::Ex2);
    case Unary::Log2: return approximate(Op::Lg2);
    case Unary::Rcp: return approximate(Op::Rcp);
    case Unary::Rsqrt: return approximate(Op::Rsqrt);
    case Unary::Sin: return approximate(Op::Sin);
    case Unary::Cos: return approximate(Op::Cos);
    default: return make(Op::Tanh, {Mod::Approx, t});
  }
}

Value apply(Binary operation, const Use& a, const Use& b) {
  const Type type = a.value.type;
  if (commutes(operation) && a.value.is_constant() && !b.value.is_constant())
    return apply(operation, b, a);
  if ((operation == Binary::Div || operation == Binary::Rem) && is_integer(type) &&
      is_constant(b, 0)) {
    throw BuildError(b.site, "this divides an integer by zero");
  }
  if (const std::optional<Value> simpler = simplify(operation, a, b)) return *simpler;

  const Mod t = modifier_for(type);
  const Mod rounding = is_float(type) ? Mod::Rn : Mod::None;
  const auto make = [&](Op op, const isa::Modifiers& modifiers) {
    return evaluate_or_emit(type, op, modifiers, {a, b});
  };
  const auto compare = [&](Mod how) {
    return evaluate_or_emit(Type::Pred, Op::Setp, {how, t}, {a, b});
  };
  switch (operation) {
    case Binary::Add: return make(Op::Add, {rounding, t});
    case Binary::Sub: return make(Op::Sub, {rounding, t});
    case Binary::Mul: return make(Op::Mul, {is_float(type) ? Mod::Rn : Mod::Lo, t});
    case Binary::Div: return make(Op::Div, {rounding, t});
    case Binary::Rem: return make(Op::Rem, {t});
    case Binary::And: return make(Op::And, {bits_of_type(type)});
    case Binary::Or: return make(Op::Or, {bits_of_type(type)});
    case Binary::Xor: return make(Op::Xor, {bits_of_type(type)});
    case Binary::Shl: return make(Op::Shl, {bits_of_type(type)});
    case Binary::Shr: return make(Op::Shr, {t});
    case Binary::Min: return make(Op::Min, {t});
    case Binary::Max: return make(Op::Max, {t});
    case Binary::MulHigh: return make(Op::Mul, {Mod::Hi, t});
    case Binary::MulWide:
      return evaluate_or_emit(isa::twice_as_wide(type), Op::Mul, {Mod::Wide, t}, {a, b});
    case Binary::Eq: return compare(Mod::Eq);
    case Binary::Ne: return compare(is_float(type) ? Mod::Neu : Mod::Ne);  // as in C++, NaN != x
    case Binary::Lt: return compare(Mod::Lt);
    case Binary::Le: return compare(Mod::Le);
    case Binary::Gt: return compare(Mod::Gt);
    default: return compare(Mod::Ge);
  }
}

Value multiply_add(const Use& a, const Use& b, const Use& c) {
  const Type type = a.value.type;
  if (is_float(type))
    return evaluate_or_emit(type, Op::Fma, {Mod::Rn, modifier_for(type)}, {a, b, c});
  if (is_constant(b, 1)) return apply(Binary::Add, a, c);
  if (is_constant(c, 0) || (a.value.is_constant() && b.value.is_constant())) {
    return apply(Binary::Add, {apply(Binary::Mul, a, b), a.site}, c);
  }
  return evaluate_or_emit(type, Op::Mad, {Mod::Lo, modifier_for(type)}, {a, b, c});
}

Value select(const Use& condition, const Use& a, const Use& b) {
  if (condition.value.is_constant()) return snapshot(condition.value.bits != 0 ? a : b);
  const Type type = a.value.type;
  if (type != Type::Pred)
    return evaluate_or_emit(type, Op::Selp, {bits_of_type(type)}, {a, b, condition});
  const Site site = condition.site;
  const Value where_true = apply(Binary::And, condition, a);
  const Value where_false = apply(Binary::And, {apply(Unary::Not, condition), site}, b);
  return apply(Binary::Or, {where_true, site}, {where_false, site});
}

}  // namespace ptxgen::detail
