#include "isa/semantics.hpp"

#include <compare>

namespace ptxgen::isa {
namespace {

std::partial_ordering order(const Operation& operation, u64 a, u64 b) {
  const Type type = operation.type;
  if (is_float(type)) {
    const auto value = [&](u64 bits) {
      return decode_float(operation.flush ? flush_subnormal(bits, type) : bits, type);
    };
    return value(a) <=> value(b);
  }
  a = extend(a, type);
  b = extend(b, type);
  return is_signed(type) ? static_cast<s64>(a) <=> static_cast<s64>(b) : a <=> b;
}

bool holds(Mod comparison, std::partial_ordering order) {
  const bool less = std::is_lt(order);
  const bool equal = std::is_eq(order);
  const bool greater = std::is_gt(order);
  switch (comparison) {
    case Mod::Eq: return equal;
    case Mod::Ne: return less || greater;
    case Mod::Lt:
    case Mod::Lo: return less;
    case Mod::Le:
    case Mod::Ls: return less || equal;
    case Mod::Gt:
    case Mod::Hi: return greater;
    case Mod::Ge:
    case Mod::Hs: return greater || equal;
    case Mod::Equ: return !less && !greater;
    case Mod::Neu: return !equal;
    case Mod::Ltu: return !greater && !equal;
    case Mod::Leu: return !greater;
    case Mod::Gtu: return !less && !equal;
    case Mod::Geu: return !less;
    case Mod::Num: return less || equal || greater;
    default: return !less && !equal && !greater;
  }
}

u64 compare(const Operation& operation, const Sources& sources) {
  const bool result = holds(operation.variant, order(operation, sources[0], sources[1]));
  const bool other = (sources[2] & 1) != 0;
  const auto combine = [&](bool bit) -> u64 {
    if (operation.combine == Mod::And) return u64{bit && other};
    if (operation.combine == Mod::Or) return u64{bit || other};
    return u64{operation.combine == Mod::Xor ? bit != other : bit};
  };
  return combine(result) | combine(!result) << 1;
}

}  // namespace

Operation::Operation(Op opcode, const Modifiers& modifiers)
    : op(opcode),
      type(modifiers.type().value_or(Type::B32)),
      source(modifiers.type(1).value_or(type)) {
  for (const Mod mod : modifiers.all()) {
    switch (mod) {
      case Mod::Rna: rounding = Rounding::NearestAway; break;
      case Mod::Rz:
      case Mod::Rzi: rounding = Rounding::Zero; break;
      case Mod::Rm:
      case Mod::Rmi: rounding = Rounding::Down; break;
      case Mod::Rp:
      case Mod::Rpi: rounding = Rounding::Up; break;
      case Mod::Ftz: flush = true; break;
      case Mod::Sat:
      case Mod::Clamp: saturate = true; break;
      case Mod::Relu: relu = true; break;
      case Mod::NaN: keeps_nan = true; break;
      case Mod::And:
      case Mod::Or:
      case Mod::Xor: (op == Op::Setp ? combine : variant) = mod; break;
      default:
        if (is_variant(mod)) variant = mod;
    }
  }
  to_integral = modifiers.pick({Mod::Rni, Mod::Rzi, Mod::Rmi, Mod::Rpi}) != Mod::None;
}

u64 evaluate(const Operation& operation, const Sources& sources) {
  switch (operation.op) {
    case Op::Mov: return extend(sources[0], operation.type);
    case Op::Selp: return extend(sources[(sources[2] & 1) != 0 ? 0 : 1], operation.type);
    case Op::Setp: return compare(operation, sources);
    case Op::Cvt: return evaluate_conversion(operation, sources);
    default:
      return is_float(operation.type) ? evaluate_float(operation, sources)
                                      : evaluate_integer(operation, sources);
  }
}

u64 evaluate_atomic(const Operation& operation, Space space, u64 old, u64 b, u64 c) {
  const Type type = operation.type;
  old = extend(old, type);
  b = extend(b, type);
  Operation step = operation;
  step.variant = Mod::None;
  switch (operation.variant) {
    case Mod::Exch: return b;
    case Mod::Cas: return old == b ? extend(c, type) : old;
    case Mod::Inc: return old >= b ? 0 : old + 1;
    case Mod::Dec: return old == 0 || old > b ? b : old - 1;
    case Mod::And: step.op = Op::And; break;
    case Mod::Or: step.op = Op::Or; break;
    case Mod::Xor: step.op = Op::Xor; break;
    case Mod::Min: step.op = Op::Min; break;
    case Mod::Max: step.op = Op::Max; break;
    default: step.op = Op::Add; step.flush = type == Type::F32 && space == Space::Global;
  }
  return evaluate(step, {old, b});
}

u64 literal_bits(const ir::Atom& literal, Type type) {
  if (literal.kind == ir::Atom::Kind::Integer)
    return type == Type::Pred ? u64{literal.value != 0} : literal.value;
  const Type written = literal.kind == ir::Atom::Kind::Float32 ? Type::F32 : Type::F64;
  const Type wanted = size_of(type) == 8 ? Type::F64 : Type::F32;
  return written == wanted ? literal.value
                           : encode_float(decode_float(literal.value, written), wanted);
}

}  // namespace ptxgen::isa
