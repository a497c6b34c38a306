// What the name of a tiling says about the targets that have it.
#pragma once

#include <optional>
#include <ptxgen/tile/mma_atom.hpp>
#include <string>
#include <vector>

namespace ptxgen::tools {

/// Nothing for a tiling that every target has.
inline std::optional<MmaAtom::Team> team_of(std::string_view tiling) {
  if (tiling.starts_with("wgmma-")) return MmaAtom::Team::Warpgroup;
  if (tiling.starts_with("tcgen05-")) return MmaAtom::Team::Thread;
  return tiling.starts_with("tma-") ? std::optional(MmaAtom::Team::Warp) : std::nullopt;
}

inline bool is_fed_by_tma(std::string_view tiling) { return team_of(tiling).has_value(); }

/// Those of the tilings that a target has.
inline std::vector<std::string> tilings_on(Target target, std::vector<std::string> tilings) {
  std::erase_if(tilings, [&](const std::string& each) {
    return is_fed_by_tma(each) && team_of(each) != MmaAtom::team_with_tma(target);
  });
  return tilings;
}

}  // namespace ptxgen::tools
