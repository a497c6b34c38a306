#include "isa/semantics.hpp"

#include "isa/semantics_parts.hpp"

namespace ptxgen::isa {

Operation::Operation(Op opcode, const Modifiers& modifiers, std::span<const ir::Operand> operands)
    : op(opcode),
      format(modifiers.format() != Mod::None ? modifiers.format() : Mod::B32),
      source_format(modifiers.format(1) != Mod::None ? modifiers.format(1) : format),
      type(type_holding(format)),
      source(type_holding(source_format)),
      reads_carry(op == Op::Addc || op == Op::Subc || op == Op::Madc) {
  const bool may_combine = op == Op::Setp || op == Op::Set || op == Op::Lop3;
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
      case Mod::Satfinite: stays_finite = true; break;
      case Mod::Xorsign: of_magnitudes = true; break;
      case Mod::Oob: drops_out_of_bounds = true; break;
      case Mod::Cc: writes_carry = true; break;
      case Mod::Relu: relu = true; break;
      case Mod::NaN: keeps_nan = true; break;
      case Mod::And:
      case Mod::Or:
      case Mod::Xor: (may_combine ? combine : variant) = mod; break;
      default:
        if (is_variant(mod)) variant = mod;
    }
  }
  to_integral = modifiers.pick({Mod::Rni, Mod::Rzi, Mod::Rmi, Mod::Rpi}) != Mod::None;
  takes_magnitudes = modifiers.has(Mod::Abs) && !of_magnitudes;
  has_third = (op == Op::Min || op == Op::Max) && operands.size() == 4;
  if (is_video(op)) video = {modifiers, operands};
}

u64 evaluate(const Operation& operation, const Sources& sources) {
  switch (operation.op) {
    case Op::Cvta:
    case Op::Mov: return extend(sources[0], operation.type);
    case Op::Selp: return extend(sources[(sources[2] & 1) != 0 ? 0 : 1], operation.type);
    case Op::Set:
    case Op::Setp:
    case Op::Slct:
    case Op::Testp: return evaluate_comparison(operation, sources);
    case Op::Cvt:
    case Op::CvtPack: return evaluate_conversion(operation, sources);
    default:
      if (is_video(operation.op)) return evaluate_video(operation, sources);
      return is_float(operation.type) || operation.format == Mod::F32x2
                 ? evaluate_float(operation, sources)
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

u64 cancellation_of(std::optional<Dim3> block) {
  return block ? u64{block->z} << 48 | u64{block->y} << 32 | u64{block->x} << 1 | 1 : 0;
}

u64 query_cancellation(const Modifiers& query, u64 answer, std::size_t result) {
  if (query.has(Mod::IsCanceled)) return answer & 1;
  const std::array<u64, 4> axes{static_cast<u32>(answer) >> 1, answer >> 32 & 0xffff, answer >> 48};
  return axes.at(query.has(Mod::FirstCtaidY) ? 1 : query.has(Mod::FirstCtaidZ) ? 2 : result);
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
