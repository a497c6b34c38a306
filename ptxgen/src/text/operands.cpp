#include "text/operands.hpp"

#include <fmt/format.h>

#include <charconv>

#include "isa/table.hpp"

namespace ptxgen::text {
namespace {

using ir::Atom;
using ir::Operand;

std::optional<Atom> find_special(std::string_view name) {
  const std::size_t dot = name.find('.');
  const std::optional<isa::SpecialName> found = isa::special_named(name.substr(0, dot));
  if (!found || isa::info_of(found->special).has_axes != (dot != std::string_view::npos))
    return std::nullopt;
  Atom atom{Atom::Kind::Special, false, static_cast<u32>(found->special),
            static_cast<u64>(found->detail)};
  if (dot != std::string_view::npos) {
    atom.value = std::string_view("xyz").find(name.back());
    if (dot + 2 != name.size() || atom.value > 2) return std::nullopt;
  }
  return atom;
}

Atom resolve(Scopes& scopes, const Token& name) {
  if (name.text == "_") return {Atom::Kind::Sink};
  if (name.text == "WARP_SZ") return Atom::integer(kWarpSize);
  const std::optional<Atom> declared = scopes.find(name.text);
  // A label of an outer scope may yet be hidden by one further down this scope.
  if (declared && declared->kind != Atom::Kind::Label) return *declared;
  if (const std::optional<Atom> special = find_special(name.text)) return *special;
  return scopes.refer_to_label(name);
}

/// Any number of `+ constant` and `- constant`.
u64 parse_offset(Lexer& lexer) {
  u64 offset = 0;
  while (lexer.accept("+") || lexer.at("-")) {
    const Token start = lexer.peek();
    const Atom term = lexer.take_literal();
    if (term.kind != Atom::Kind::Integer) lexer.fail(start, "an offset must be an integer");
    offset += term.value;
  }
  return offset;
}

std::vector<Atom> parse_elements(Lexer& lexer, Scopes& scopes, std::string_view closer) {
  std::vector<Atom> elements;
  if (closer == ")" && lexer.accept(closer)) return elements;
  do {
    elements.push_back(parse_atom(lexer, scopes));
  } while (lexer.accept(","));
  lexer.expect(closer);
  return elements;
}

Operand parse_address(Lexer& lexer, Scopes& scopes) {
  Operand address = Operand::address(parse_atom(lexer, scopes), 0);
  const u64 of_symbol = address.atom.is_symbol() ? std::exchange(address.atom.value, 0) : 0;
  address.offset = static_cast<s64>(of_symbol + parse_offset(lexer));
  if (lexer.accept(",")) {
    if (!lexer.at("{")) address.second = parse_atom(lexer, scopes);
    if (!address.second || lexer.accept(",")) {
      lexer.expect("{");
      address.elements = parse_elements(lexer, scopes, "}");
    }
  }
  lexer.expect("]");
  return address;
}

Operand parse_operand(Lexer& lexer, Scopes& scopes) {
  if (lexer.accept("[")) return parse_address(lexer, scopes);
  Operand operand;
  if (lexer.accept("(")) {
    operand.shape = Operand::Shape::List;
    operand.elements = parse_elements(lexer, scopes, ")");
    return operand;
  }
  operand = lexer.accept("{") ? Operand::vector(parse_elements(lexer, scopes, "}"))
                              : parse_atom(lexer, scopes);
  if (lexer.accept("|")) operand.second = parse_atom(lexer, scopes);
  return operand;
}

}  // namespace

Atom parse_atom(Lexer& lexer, Scopes& scopes) {
  if (lexer.at("-") || lexer.at(Token::Kind::Number)) return lexer.take_literal();
  const bool negated = lexer.accept("!");
  Atom atom = resolve(scopes, lexer.expect(Token::Kind::Word, "an operand"));
  atom.negated = negated;
  if (atom.is_symbol()) atom.value = parse_offset(lexer);
  return atom;
}

ir::Instruction parse_instruction(Lexer& lexer, Scopes& scopes, const ir::Function& function,
                                  Atom guard, const Token& mnemonic) {
  ir::Instruction instruction{.guard = guard, .origin = mnemonic.origin()};
  if (!lexer.at(";")) {
    do {
      instruction.operands.push_back(parse_operand(lexer, scopes));
    } while (lexer.accept(","));
  }
  lexer.expect(";");

  if (const auto words = isa::read_mnemonic(mnemonic.text)) {
    instruction.form = isa::find_form(words->op, words->modifiers, instruction.operands, function);
    if (instruction.form != nullptr) instruction.modifiers = words->modifiers;
  }
  if (instruction.form == nullptr) instruction.spelling = mnemonic.text;
  return instruction;
}

}  // namespace ptxgen::text
