#pragma once

#include <string>
#include <string_view>

#include "ir/ir.hpp"

namespace ptxgen::text {

/// Parses a module, or throws ParseError at the first mistake.
///
/// The parser judges grammar and names, not types. An instruction that the table lacks is kept as
/// an opaque one.
ir::Module parse(std::string_view source, const std::string& name);

}  // namespace ptxgen::text
