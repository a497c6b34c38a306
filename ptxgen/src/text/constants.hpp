// Constant expressions, which are worked out as they are parsed.
#pragma once

#include "text/lexer.hpp"

namespace ptxgen::text {

/// Whether a constant expression is next, and not `!p`, `-r` or a list of names in parentheses.
bool at_constant(const Lexer& lexer);

/// An expression's value, as an Integer, Float32 or Float64 atom.
ir::Atom parse_constant(Lexer& lexer);

/// The value of `+ expression` if that is next, or else 0.
u64 parse_offset(Lexer& lexer);

}  // namespace ptxgen::text
