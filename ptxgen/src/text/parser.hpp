// PTX text to IR. The parser judges grammar and names, not types. An instruction that the table
// lacks is kept as an opaque one. Text that is past one of limits.hpp throws ArgumentError.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/ir.hpp"

namespace ptxgen::text {

/// The text without what editors and C strings put around it: a byte-order mark, and final NULs.
/// Both parsers pass over those, and count columns from after the mark.
std::string_view without_wrapping(std::string_view source);

/// Parses a module, or throws ParseError at the first mistake.
ir::Module parse(std::string_view source, const std::string& name);

struct Mistake {
  enum class Kind : std::uint8_t { Syntax, Undeclared };

  Kind kind = Kind::Syntax;
  ir::Origin origin{};
  std::string message{};
  std::string function{};  ///< the name of the one that it is in, if any
};

/// The lenient parser stops at this many mistakes.
constexpr std::size_t kMaxMistakes = 100;

struct Parsed {
  ir::Module module;
  std::vector<Mistake> mistakes;  ///< in the order of the text
};

/// Parses as much as it can, leaving out each statement or item that has a mistake and marking its
/// function as damaged. What remains is well-formed IR. Never throws ParseError.
Parsed parse_leniently(std::string_view source, std::string_view name = "<ptx>");

}  // namespace ptxgen::text
