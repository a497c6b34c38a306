#pragma once

#include <map>
#include <ptxgen/error.hpp>
#include <ptxgen/module.hpp>
#include <ptxgen/validator/finding.hpp>
#include <ptxgen/validator/rules.hpp>

namespace ptxgen {

/// How hard the validator looks.
enum class Checks : unsigned char {
  None,
  Cheap,  ///< what the instruction table and dataflow can tell, in time linear in the module
  All,    ///< also simulates each entry, for races, barriers, bounds and alignment
};

struct ValidateOptions {
  Checks checks = Checks::All;
  /// Block shapes by entry; the name "" stands for every other entry. An entry that has none here
  /// takes its `.reqntid`, and failing that is tried with plausible shapes.
  std::map<std::string, Dim3> blocks{};
  /// The dynamic shared memory of a launch. Without it, any amount that the target allows will do.
  std::optional<std::size_t> shared_bytes{};
  /// Rules to keep silent.
  std::vector<std::string> disabled{};
};

/// Finds what is wrong with a module. The same module always gives the same report.
/// Throws ArgumentError for options that name no rule, or no possible block.
Report validate(const Module& module, const ValidateOptions& options = {});

/// The same for text: each mistake in it is a finding, but past a limit it throws ArgumentError.
Report validate(std::string_view text, const std::string& name,
                const ValidateOptions& options = {});

}  // namespace ptxgen
