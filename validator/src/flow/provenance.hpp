#pragma once

#include "flow/value_graph.hpp"

namespace ptxgen::validator {

/// What kinds of address a value may be. A plain number is none.
struct Provenance {
  /// Sets of state spaces, by bit_of().
  u8 offsets = 0;   ///< an offset into that space, as the address of a variable is
  u8 generics = 0;  ///< a generic address there. A global address is always one.
  /// An entry's 64-bit parameter, which is a pointer unless it is added to one.
  bool is_parameter = false;
  /// Loaded from memory, or made in some other way that says nothing.
  bool is_unknown = false;
  /// The variable that it points into: kNone if that is not known, or kMany.
  u32 object = kNone;

  static constexpr u32 kMany = kNone - 1;
  static constexpr u8 bit_of(Space space) { return static_cast<u8>(1U << static_cast<u32>(space)); }

  bool is_address() const { return (offsets | generics) != 0; }
  bool has_one_object() const { return object < kMany; }
  bool may_point_into(Space space) const { return ((offsets | generics) & bit_of(space)) != 0; }
  void include(const Provenance& other);

  bool operator==(const Provenance&) const = default;
};

/// The provenance of each node, through moves, arithmetic, selections, loops and calls.
std::vector<Provenance> trace_provenance(const Program& program, const ValueGraph& graph);

/// The operands of a step that hand their provenance to its result.
std::span<const Operand> carriers_of(const Step& step, const Program& program);

}  // namespace ptxgen::validator
