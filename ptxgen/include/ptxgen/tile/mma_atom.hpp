// The tensor cores' instructions, as data.
#pragma once

#include <ptxgen/tile/register_tile.hpp>
#include <string>

namespace ptxgen {

/// One MMA: accumulators += A × B.
struct MmaAtom {
  /// The threads that issue it together.
  enum class Team : std::uint8_t { Warp, Warpgroup };

  Team team;
  int rows;
  int most_cols;  ///< it takes any multiple of 8 up to this
  int depth;
  Type a;
  Type b;
  Type accumulator;
  Target first_target;  ///< with Reach::Exact, the only one

  /// The fastest that a target has for those types, or null.
  static const MmaAtom* find(Team team, Type a, Type b, Target target);
  /// The same, but throws BuildError for none.
  static const MmaAtom& require(Team team, Type a, Type b, Target target,
                                Site site = Site::current());

  std::string mnemonic(int cols) const;
};

}  // namespace ptxgen
