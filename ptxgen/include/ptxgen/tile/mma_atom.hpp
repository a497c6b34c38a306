// The tensor cores' instructions, as data.
#pragma once

#include <optional>
#include <ptxgen/tile/register_tile.hpp>
#include <string>

namespace ptxgen {

/// One MMA: accumulators += A × B.
struct MmaAtom {
  /// The threads that issue it together.
  enum class Team : std::uint8_t {
    Warp,       ///< `mma.sync`
    Warpgroup,  ///< `wgmma`
    Thread,     ///< `tcgen05.mma`, whose accumulators are in tensor memory
  };

  Team team;
  int rows;
  int most_cols;  ///< it takes any multiple of 8 up to this
  int depth;
  Type a;
  Type b;
  Type accumulator;
  Target first_target;  ///< with a suffix, only targets with one and of that generation have it

  /// The team that multiplies what TMA loads, on a target that has Roles.
  static std::optional<Team> team_with_tma(Target target);
  /// The fastest that a target has for those types, or null.
  static const MmaAtom* find(Team team, Type a, Type b, Target target);
  /// The same, but throws BuildError for none.
  static const MmaAtom& require(Team team, Type a, Type b, Target target,
                                Site site = Site::current());

  /// Two `blocks` can share one `tcgen05.mma`.
  std::string mnemonic(int cols, int blocks = 1) const;
};

}  // namespace ptxgen
