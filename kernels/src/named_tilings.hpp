// Choosing a kernel's schedule by name. A selection has a problem, and for its call: best(), the
// heuristic's schedule; all(), every one that can take it; shortlist(), those that are worth
// timing; and with(), the spec that has one of them.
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
  std::vector<std::string> names{selection.best().name()};
  for (const auto& schedule : selection.shortlist()) {
    if (std::string name = schedule.name(); name != names.front()) names.push_back(std::move(name));
  }
  return names;
}

/// The spec with the tiling that the problem names, or else the heuristic's. Throws ArgumentError
/// if the call cannot take that tiling.
template <class Selection>
auto choose_named(std::string_view kernel, const Selection& selection) {
  const std::string& name = selection.problem.tiling;
  if (const auto best = selection.best(); name.empty() || best.name() == name)
    return selection.with(best);
  for (const auto& schedule : selection.all()) {
    if (schedule.name() == name) return selection.with(schedule);
  }
  throw ArgumentError(fmt::format("{}: on {}, this call has no tiling '{}'; it has {}", kernel,
                                  selection.target.name(), name,
                                  fmt::join(names_in(selection), ", ")));
}

}  // namespace ptxgen::kernels
