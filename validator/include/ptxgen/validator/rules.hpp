#pragma once

#include <ptxgen/validator/finding.hpp>

namespace ptxgen {

/// One kind of finding.
struct Rule {
  std::string_view name;
  Severity severity;  ///< the gravest that it gives
  std::string_view summary;
  std::string_view explanation;
  /// Whole modules: one that draws the finding, and the same corrected.
  std::string faulty;
  std::string corrected;
  /// Only the interpreter and its sanitizer find it, and the linter does not.
  bool needs_a_run = false;
};

std::span<const Rule> all_rules();
/// Throws ArgumentError if there is none.
const Rule& rule_named(std::string_view name);

}  // namespace ptxgen
