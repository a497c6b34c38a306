// What instructions compute, for one thread. The constant folder and the interpreter's slow path
// call this, and the interpreter's vector paths are tested against it.
#pragma once

#include <array>

#include "ir/ir.hpp"
#include "isa/floats.hpp"
#include "isa/vocabulary.hpp"

namespace ptxgen::isa {

/// An opcode with its modifiers decoded.
struct Operation {
  Op op = Op::Mov;
  Type type = Type::B32;    ///< the first type modifier
  Type source = Type::B32;  ///< the second, or else the first
  Mod variant = Mod::None;  ///< `.lo`, `.lt`, `.l`, `.approx`, `.add`, `.bfly` and the like
  Mod combine = Mod::None;  ///< `.and`, `.or` or `.xor` after a comparison
  Rounding rounding = Rounding::NearestEven;
  bool to_integral = false;  ///< `.rni` and its kin
  bool flush = false;        ///< `.ftz`
  bool saturate = false;     ///< `.sat`, or `.clamp` on a bit count
  bool relu = false;
  bool keeps_nan = false;  ///< `.NaN`

  Operation() = default;
  Operation(Op opcode, const Modifiers& modifiers);
};

/// Source operands, in order. Bits beyond an operand's type are ignored.
using Sources = std::array<u64, 4>;

/// The result of an instruction whose form has no effects. A signed result is extended by its
/// sign and any other by zeros, so it fits a register of any width. `setp p|q` gives `p` in bit 0
/// and `q` in bit 1.
///
/// Approximate instructions give the correctly rounded value, or nearly: well within the manual's
/// bounds, but not a GPU's very bits. A NaN result is the canonical NaN.
u64 evaluate(const Operation& operation, const Sources& sources);

/// The value that `atom` or `red` leaves in memory.
u64 evaluate_atomic(const Operation& operation, Space space, u64 old, u64 b, u64 c);

/// The low bits that belong to `type`, extended as evaluate() extends a result.
constexpr u64 extend(u64 bits, Type type) {
  if (type == Type::Pred) return bits & 1;
  const int spare = 64 - 8 * size_of(type);
  if (spare <= 0) return bits;
  return is_signed(type) ? static_cast<u64>(static_cast<s64>(bits << spare) >> spare)
                         : bits << spare >> spare;
}

/// The bits that a literal stands for in an operand of `type`.
u64 literal_bits(const ir::Atom& literal, Type type);

// The parts of evaluate().
u64 evaluate_integer(const Operation& operation, const Sources& sources);
u64 evaluate_float(const Operation& operation, const Sources& sources);
u64 evaluate_conversion(const Operation& operation, const Sources& sources);

}  // namespace ptxgen::isa
