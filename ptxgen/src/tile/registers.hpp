// What fragments and accumulators share.
#pragma once

#include <ptxgen/tile/register_tile.hpp>

#include "dsl/emitter.hpp"

namespace ptxgen {

/// Whether a side of a warp's matrix is a whole number of 16×16 squares.
constexpr bool is_squares(int length) { return length > 0 && length <= 1024 && length % 16 == 0; }
constexpr bool is_half_squares(int length) {
  return length > 0 && length <= 1024 && length % 8 == 0;
}

/// `{a, b, ...}`, of the variables themselves.
template <class... Vars>
ir::Operand registers(detail::Emitter& emitter, Site site, const Vars&... vars) {
  return ir::Operand::vector({emitter.atom({vars.untyped(), site})...});
}

/// The accumulators of own rows i and i + 1 in some own columns, in the order of an MMA's: the four
/// corners of each square together.
inline ir::Operand corners_of(RegisterTile& sums, int i, int first, int count,
                              detail::Emitter& emitter, Site site) {
  std::vector<ir::Atom> atoms;
  for (int j = first; j < first + count; j += 2) {
    for (const int corner : {0, 1, 2, 3})
      atoms.push_back(emitter.atom({sums.own(i + corner / 2, j + corner % 2).untyped(), site}));
  }
  return ir::Operand::vector(std::move(atoms));
}

}  // namespace ptxgen
