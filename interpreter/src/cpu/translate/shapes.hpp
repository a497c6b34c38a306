// Integers whose lanes differ by amounts that are known when they are translated.
#pragma once

#include <deque>
#include <optional>

#include "cpu/translate/scalars.hpp"

namespace ptxgen::cpu::jit {

/// A predicate that is true in just these lanes, if the proof holds.
struct KnownMask {
  LaneMask lanes;
  Proof proof = 0;
};

struct Choice;

/// If the proof holds, each lane has the base plus its own offset, modulo 2 to the power `bits`.
struct Shape {
  ScalarId base = 0;
  const Table* offsets = nullptr;  ///< lanes that are not traced copy one that is
  Proof proof = 0;
  u32 bits = 32;
  /// What it was selected from, which a comparison may need fewer guards for.
  const Choice* choice = nullptr;

  u64 all_bits() const { return ~u64{0} >> (64 - bits); }
  bool is_uniform() const {
    return std::equal(offsets->begin() + 1, offsets->end(), offsets->begin());
  }
};

struct Choice {
  KnownMask where;
  Shape yes;
  Shape no;
  u32 depth = 1;  ///< counting the choices in those
};

/// Arithmetic on shapes. It assumes what is true of the group that is being traced, such as that a
/// sum does not wrap, and puts the guard for that in the result's proof.
class Shapes {
 public:
  using Op = Scalar::Op;
  using Result = std::optional<Shape>;

  Shapes(Scalars& scalars, LaneMask lanes) : scalars_(scalars), lanes_(lanes) {}

  u64 seen(const Shape& shape, unsigned lane) const {
    return (scalars_[shape.base].seen + (*shape.offsets)[lane]) & shape.all_bits();
  }

  Shape constant(u32 bits, u64 value);
  Shape constants(const Table& words);
  /// A register as it is when the trace begins.
  Shape observe(const Group& group, Slot slot, bool is_settled);
  KnownMask observe_predicate(const Group& group, Slot slot, bool is_settled);
  /// With no base, on the guard that it is as it is now.
  Shape frozen(const Shape& a);

  Shape add(const Shape& a, const Shape& b) { return sum(Op::Add, a, b); }
  Shape subtract(const Shape& a, const Shape& b) { return sum(Op::Sub, a, b); }
  Result multiply(const Shape& a, const Shape& b);
  Result divide(const Shape& a, const Shape& b, bool is_signed);
  Result shift_right(const Shape& a, u64 count, bool is_signed);
  /// And, Or or Xor.
  Result bitwise(Op op, const Shape& a, const Shape& b);
  /// Min or Max.
  Result extreme(Op op, const Shape& a, const Shape& b, bool is_signed);
  Result widen(const Shape& a, bool is_signed);
  Shape narrow(const Shape& a);
  /// The top bit of a 64-bit shape that is uniform, as a word.
  Shape sign(const Shape& a);

  std::optional<KnownMask> less(const Shape& a, const Shape& b, bool is_signed) {
    return less_among(lanes_, a, b, is_signed);
  }
  Shape select(const KnownMask& where, const Shape& yes, const Shape& no);

 private:
  /// Whole numbers, which do not wrap: `least` plus each offset. A signed value has a bias added.
  struct Exact {
    ScalarId least;
    Table offsets;
    u64 span;  ///< the largest offset
    Proof proof;
  };

  template <class Entry>
  Shape make(u32 bits, ScalarId base, Proof proof, Entry entry);
  /// The value of a shape that is uniform, with any bits beyond its own.
  ScalarId scalar_of(const Shape& a) {
    return scalars_.with_constant(Op::Add, a.base, a.offsets->front());
  }
  std::optional<Exact> exact(const Shape& a, bool is_signed);
  Shape sum(Op op, const Shape& a, const Shape& b);
  std::optional<KnownMask> less_among(LaneMask lanes, const Shape& a, const Shape& b,
                                      bool is_signed);
  /// The lane whose value a lane has in a table.
  unsigned stand_in(unsigned lane) const { return lanes_.has(lane) ? lane : lanes_.lowest(); }

  Scalars& scalars_;
  LaneMask lanes_;
  std::deque<Table> tables_;
  std::deque<Choice> choices_;
};

}  // namespace ptxgen::cpu::jit
