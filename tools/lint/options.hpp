#pragma once

#include <ptxgen/validator.hpp>

namespace ptxgen::lint {

enum class Format : unsigned char { Text, Json, Sarif, Github };

struct Options {
  ValidateOptions validation;
  std::vector<std::string> paths;
  Format format = Format::Text;
  std::optional<bool> colour;  ///< or else only on a terminal
  bool fails_on_warnings = false;
  bool shows_notes = true;
  unsigned jobs = 0;  ///< 0 takes one for each core
  bool lists_rules = false;
  std::optional<std::string> explained_rule;
};

/// Nothing if it has printed the help or the version. Throws ArgumentError.
std::optional<Options> parse_command_line(int argc, const char* const* argv);

}  // namespace ptxgen::lint
