// What fragments and accumulators share.
#pragma once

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

}  // namespace ptxgen
