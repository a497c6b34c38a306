// Choosing a kernel's tiling by name. A selection has best(), the heuristic's spec for a call;
// all(), every spec that can take it; and shortlist(), those that are worth timing.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ptxgen/error.hpp>
#include <string>
#include <vector>

namespace ptxgen::kernels {

/// The heuristic's choice comes first.
template <class Selection>
std::vector<std::string> names_in(const Selection& selection) {
  std::vector<std::string> names{tiling_of(selection.best())};
  for (const auto& spec : selection.shortlist()) {
    if (std::string name = tiling_of(spec); name != names.front()) names.push_back(std::move(name));
  }
  return names;
}

/// With no name, the heuristic's choice. Throws ArgumentError if the call cannot take that tiling.
template <class Selection>
auto choose_named(std::string_view kernel, const std::string& name, const Selection& selection) {
  auto best = selection.best();
  if (name.empty() || tiling_of(best) == name) return best;
  for (const auto& spec : selection.all()) {
    if (tiling_of(spec) == name) return spec;
  }
  throw ArgumentError(fmt::format("{}: on {}, this call has no tiling '{}'; it has {}", kernel,
                                  selection.target.name(), name,
                                  fmt::join(names_in(selection), ", ")));
}

}  // namespace ptxgen::kernels
