// The grammar of instructions and their operands.
#pragma once

#include "ir/ir.hpp"
#include "text/lexer.hpp"
#include "text/scopes.hpp"

namespace ptxgen::text {

/// A constant, a name, or a name plus a constant.
ir::Atom parse_atom(Lexer& lexer, Scopes& scopes);

/// The rest of an instruction, through its semicolon, after its guard and its mnemonic.
ir::Instruction parse_instruction(Lexer& lexer, Scopes& scopes, const ir::Function& function,
                                  ir::Atom guard, const Token& mnemonic);

}  // namespace ptxgen::text
