// The parts of the parser. Each reads from a Reader, and throws Abandoned after a mistake.
#pragma once

#include <map>

#include "ir/ir.hpp"
#include "text/lexer.hpp"
#include "text/scopes.hpp"

namespace ptxgen::text {

struct Reader {
  Lexer lexer;
  Scopes scopes{lexer};
  ir::Module module{};
};

template <class List>
u32 next_index(const List& list) {
  return static_cast<u32>(list.size());
}

// operands.cpp

/// A constant, or a name with its negation or offset.
ir::Atom parse_atom(Reader& reader);
/// An instruction from its mnemonic through its semicolon. Those that work out its computed
/// operands are added to the function's body.
ir::Instruction parse_instruction(Reader& reader, ir::Function& function, ir::Atom guard);

// computed_operands.cpp

/// An operand that is `name+constant`, `array[register+constant]` or a function's address.
struct Computed {
  std::size_t place;
  u64 stride = 0;  ///< of the array
};

/// Puts a new register in the place of each, and adds what fills it to the function's body. Changes
/// nothing unless the instruction then has a row, and they all stand for integers.
void write_out(Reader& reader, ir::Function& function, const isa::Mnemonic& words,
               ir::Instruction& instruction, std::span<const Computed> operands);

// declarations.cpp

Token parse_name(Lexer& lexer);
ir::Linkage parse_linkage(Lexer& lexer);
/// `.attribute(...)` as text, or nothing.
std::string parse_attributes(Lexer& lexer);
/// Whether a declaration of registers or variables is next, less its linkage.
bool at_declaration(const Lexer& lexer);
void parse_module_variables(Reader& reader, ir::Linkage linkage);
void parse_local_declaration(Reader& reader, ir::Function& function);
/// A function's results or parameters, in parentheses.
void parse_formals(Reader& reader, ir::Function& function, std::vector<ir::Atom>& formals);
/// The same of a `.callprototype`, which declares nothing.
std::vector<ir::Variable> parse_prototype_formals(Reader& reader);

// directives.cpp

void parse_version(Reader& reader);
void parse_target(Reader& reader);
/// Whether a token can only begin a function or a module's variable.
bool begins_item(const Token& token);
std::vector<ir::Tuning> parse_tuning(Lexer& lexer);
/// `.file`, `.section`, `.alias` or `.pragma`, if one is next.
std::optional<ir::Directive> accept_directive(Reader& reader);
/// `.branchtargets` or its like, if one follows the label `name`.
bool accept_target_list(Reader& reader, ir::Function& function, const Token& name);

/// Follows `.loc` through one function.
class SourceLocations {
 public:
  ir::Directive parse_loc(Lexer& lexer);
  void apply_to(ir::Origin& origin) const;

 private:
  ir::SourceLocation current_;
  /// The outermost call of each place that was last said to be in an inlined function.
  std::map<ir::SourceLocation, ir::SourceLocation> outermost_calls_;
  ir::SourceLocation current_call_;
};

}  // namespace ptxgen::text
