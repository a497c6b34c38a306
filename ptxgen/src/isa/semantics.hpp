// What instructions compute, for one thread. The constant folder and the interpreter's slow path
// call this, and the interpreter's vector paths are tested against it.
#pragma once

#include <array>

#include "ir/ir.hpp"
#include "isa/floats.hpp"
#include "isa/video.hpp"
#include "isa/vocabulary.hpp"

namespace ptxgen::isa {

/// An opcode with its modifiers decoded.
struct Operation {
  Op op = Op::Mov;
  Mod format = Mod::B32;         ///< the first type modifier, which may be no Type
  Mod source_format = Mod::B32;  ///< the second, or else the first
  Type type = Type::B32;         ///< holds `format`
  Type source = Type::B32;       ///< holds `source_format`
  Mod variant = Mod::None;       ///< `.lo`, `.lt`, `.l`, `.approx`, `.add`, `.bfly` and the like
  Mod combine = Mod::None;       ///< `.and`, `.or` or `.xor` with a predicate operand
  Rounding rounding = Rounding::NearestEven;
  bool to_integral = false;   ///< `.rni` and its kin
  bool flush = false;         ///< `.ftz`
  bool saturate = false;      ///< `.sat`, or `.clamp` on a bit count
  bool stays_finite = false;  ///< `.satfinite`
  bool relu = false;
  bool keeps_nan = false;            ///< `.NaN`
  bool of_magnitudes = false;        ///< `.xorsign.abs`
  bool takes_magnitudes = false;     ///< `.abs` alone
  bool has_third = false;            ///< of a `min` or `max`
  bool drops_out_of_bounds = false;  ///< `.oob`
  bool reads_carry = false;          ///< addc, subc and madc
  bool writes_carry = false;         ///< `.cc`
  Video video;

  Operation() = default;
  /// Only a video instruction, for their selectors and signs, and `min` and `max` need the
  /// operands.
  Operation(Op opcode, const Modifiers& modifiers, std::span<const ir::Operand> operands = {});

  bool is_approximate() const { return variant == Mod::Approx || variant == Mod::Full; }
};

/// Source operands, in order, and after them the carry flag if it is read. Bits beyond an operand's
/// type are ignored.
using Sources = std::array<u64, 5>;

/// The result of an instruction whose form has no effects, or none but on the carry flag. A signed
/// result is extended by its sign and any other by zeros, so it fits a register of any width. The
/// second result of `d|p` is the bit just above the first: bit 1 of setp, and bit 32 of lop3. A
/// `mov` of parts is taken as a whole, and one of a vector an element at a time. `cvta` changes
/// nothing, which is true of `.global`; a caller that has windows for other spaces must add their
/// starts.
///
/// Approximate instructions give the correctly rounded value, or nearly: well within the manual's
/// bounds, but not a GPU's very bits. A NaN result is the canonical NaN, except that copysign and
/// f64 arithmetic pass on an operand's payload.
u64 evaluate(const Operation& operation, const Sources& sources);

/// The result of an approximate instruction, as far from the true value as the manual allows, but
/// within the function's range. With seed 1 it is always above that value, and with 2 below; any
/// other picks a side from the operands' bits. Special values stay as evaluate() gives them, and so
/// does f64, for which the manual has no bound.
u64 evaluate_with_worst_error(const Operation& operation, const Sources& sources, u64 seed);

/// The flag that an instruction with `.cc` leaves. A subtraction adds the complement, so its flag
/// is set when there is *no* borrow. The manual says the opposite, which shows only if `addc`
/// follows `sub.cc` or `subc` follows `add.cc`; ptxas's code does this, and nvcc's 128-bit division
/// needs it.
bool carry_out(const Operation& operation, const Sources& sources);

/// The value that `atom` or `red` leaves in one element of memory, of at most 64 bits.
u64 evaluate_atomic(const Operation& operation, Space space, u64 old, u64 b, u64 c);

/// The opaque answer of `clusterlaunchcontrol.try_cancel`, whose upper 8 bytes are zeros. It is the
/// first block of the cluster that was cancelled, if any was.
u64 cancellation_of(std::optional<Dim3> block);
/// One result of `clusterlaunchcontrol.query_cancel`.
u64 query_cancellation(const Modifiers& query, u64 answer, std::size_t result);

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

}  // namespace ptxgen::isa
