#pragma once

#include <array>
#include <ptxgen/detail/untyped.hpp>
#include <unordered_map>

#include "ir/ir.hpp"

namespace ptxgen::detail {

/// An integer instruction without effects, on operands that never change.
///
/// Tiles work out their addresses afresh wherever they are asked, which keeps them free of state.
/// Emitting each such computation once keeps the PTX short all the same.
struct Computation {
  isa::Op op = isa::Op::Mov;
  isa::Modifiers modifiers{};
  std::array<ir::Atom, 4> sources{};

  bool operator==(const Computation&) const = default;

  struct Hash {
    std::size_t operator()(const Computation& computation) const noexcept {
      u64 hash = static_cast<u64>(computation.op);
      for (const ir::Atom& atom : computation.sources) {
        hash = (hash ^ atom.value ^ u64{atom.index} << 20) * 0x9e3779b97f4a7c15;
      }
      return hash;
    }
  };
};

using KnownValues = std::unordered_map<Computation, Value, Computation::Hash>;

}  // namespace ptxgen::detail
