// The grammar of registers, variables and formal parameters.
#include <bit>
#include <limits>

#include "text/constants.hpp"
#include "text/grammar.hpp"
#include "text/printer.hpp"

namespace ptxgen::text {
namespace {

using ir::Atom;
using Kind = Token::Kind;

constexpr u64 kMaxAlignment = u64{1} << 31;

/// All that stands before the names. Registers have the space Generic.
struct Prefix {
  ir::Variable variable;
  u32 width = 1;

  bool is_register() const { return variable.space == Space::Generic; }
};

isa::Mod peek_modifier(const Lexer& lexer) {
  if (!lexer.at(Kind::Directive)) return isa::Mod::None;
  return isa::modifier_named(lexer.peek().text.substr(1)).value_or(isa::Mod::None);
}

void parse_qualifiers(Lexer& lexer, ir::Variable& variable) {
  while (lexer.at(".align") || lexer.at(".attribute")) {
    if (lexer.accept(".align")) {
      const Token token = lexer.peek();
      const u64 align = lexer.take_count("an alignment", kMaxAlignment);
      if (!std::has_single_bit(align)) lexer.fail(token, "an alignment must be a power of two");
      variable.align = std::max(variable.align, static_cast<u32>(align));
    } else {
      variable.attributes = parse_attributes(lexer);
    }
  }
}

void parse_type(Lexer& lexer, Prefix& prefix) {
  using enum ir::Handle;
  ir::Variable& variable = prefix.variable;
  for (const ir::Handle handle : {Texture, Sampler, Surface}) {
    if (prefix.is_register() || !lexer.accept(name_of(handle))) continue;
    variable.handle = handle;
    variable.type = Type::B64;
    return;
  }
  if (lexer.at(".v2") || lexer.at(".v4")) prefix.width = lexer.take().text == ".v2" ? 2 : 4;
  const isa::Mod mod = peek_modifier(lexer);
  if (!isa::is_type(mod)) lexer.fail_expecting("a scalar type such as .b32");
  const Token token = lexer.take();
  variable.type = static_cast<Type>(mod);
  if (variable.type == Type::Pred && (!prefix.is_register() || prefix.width > 1))
    lexer.fail(token, "only a scalar register can be a predicate");
  const u32 bytes = prefix.width * static_cast<u32>(size_of(variable.type));
  if (bytes > 16) lexer.fail(token, "a vector holds at most 16 bytes");
  if (prefix.width > 1) variable.align = std::max(variable.align, bytes);
}

Prefix parse_prefix(Lexer& lexer) {
  Prefix prefix{{.name = {}}};
  parse_qualifiers(lexer, prefix.variable);
  const std::optional<Space> space = isa::space_of(peek_modifier(lexer));
  if (!space && !lexer.at(".reg")) lexer.fail_expecting("a state space such as .reg");
  prefix.variable.space = space.value_or(Space::Generic);
  lexer.take();
  parse_qualifiers(lexer, prefix.variable);
  parse_type(lexer, prefix);
  if (lexer.at(".ptr")) {
    prefix.variable.attributes = lexer.take_text_while([](const Token& token) {
      return token.kind == Kind::Directive || token.kind == Kind::Number;
    });
  }
  lexer.require_within(kRepeatedTextLimit, prefix.variable.attributes.size());
  return prefix;
}

/// The `<count>` after a name, if there is one.
std::optional<u32> parse_count(Lexer& lexer) {
  if (!lexer.accept("<")) return std::nullopt;
  const u64 count = lexer.take_count("a count", std::numeric_limits<u32>::max());
  lexer.expect(">");
  return static_cast<u32>(count);
}

/// A constant, `name+offset` or `generic(name)+offset`.
Atom parse_plain_value(Reader& reader) {
  Lexer& lexer = reader.lexer;
  if (at_constant(lexer)) return parse_constant(lexer);
  const bool is_generic = lexer.beyond().starts_with('(') && lexer.accept("generic");
  if (is_generic) lexer.expect("(");
  const Token name = lexer.expect(Kind::Word, "an initial value");
  const std::optional<Meaning> meaning = reader.scopes.find(name.text);
  if (!meaning) reader.scopes.fail_undeclared(name);
  Atom value = meaning->atom;
  if (is_generic ? value.kind != Atom::Kind::ModuleSymbol : !value.is_symbol())
    lexer.fail(name, "an initial value must be a constant or a module's address");
  if (is_generic) {
    lexer.expect(")");
    value.kind = Atom::Kind::GenericAddress;
  }
  value.value = parse_offset(lexer);
  return value;
}

/// One of those, or one byte of it, as in `0xFF00(name)`.
void parse_initial_value(Reader& reader, ir::Variable& variable) {
  Lexer& lexer = reader.lexer;
  lexer.spend(lexer.values);
  if (!lexer.at(Kind::Number) || !lexer.beyond().starts_with('(')) {
    variable.initializer.push_back(parse_plain_value(reader));
    return;
  }
  const Token token = lexer.peek();
  const u64 mask = lexer.take_count("a mask", std::numeric_limits<u64>::max());
  const int byte = std::countr_zero(mask) / 8 % 8;
  if (mask != u64{0xFF} << 8 * byte) lexer.fail(token, "a mask must pick one whole byte");
  lexer.expect("(");
  Atom value = parse_plain_value(reader);
  lexer.expect(")");
  if (value.is_literal()) {
    value.value = (value.value & mask) >> 8 * byte;
  } else {
    variable.address_bytes[variable.initializer.size()] = byte;
  }
  variable.initializer.push_back(value);
}

/// ptxas leaves no gap after a short row, whatever C would do, and so neither does this.
void parse_initializer(Reader& reader, ir::Variable& variable, std::span<const u64> sizes) {
  if (sizes.size() == 1) return parse_initial_value(reader, variable);
  Lexer& lexer = reader.lexer;
  const Token start = lexer.peek();
  const std::size_t first = variable.initializer.size();
  lexer.expect("{");
  if (lexer.accept("}")) return;
  do {
    parse_initializer(reader, variable, sizes.subspan(1));
  } while (lexer.accept(","));
  lexer.expect("}");
  if (sizes[0] != 0 && variable.initializer.size() - first > sizes[0])
    lexer.fail(start, "there are more values than elements");
}

/// The dimensions and the initialiser that follow a name. Both are flattened, and a vector becomes
/// an aligned array.
ir::Variable parse_declarator(Reader& reader, const Prefix& prefix, const Token& name) {
  Lexer& lexer = reader.lexer;
  lexer.spend(lexer.declarations);
  ir::Variable variable = prefix.variable;
  variable.name = name.text;
  variable.origin = name.origin();
  std::vector<u64> dimensions;
  while (lexer.accept("[")) {
    const bool is_open = dimensions.empty() && lexer.at("]");
    dimensions.push_back(
        is_open ? 0 : lexer.take_count("an array size", std::numeric_limits<u64>::max()));
    lexer.require_within(kRankLimit, dimensions.size());
    lexer.expect("]");
  }
  if (prefix.width > 1) dimensions.push_back(prefix.width);

  // sizes[d] is the number of elements in a brace at depth d.
  std::vector<u64> sizes(dimensions.size() + 1, 1);
  const u64 most = kVariableLimit.most / static_cast<u64>(std::max(size_of(variable.type), 1));
  for (std::size_t d = dimensions.size(); d-- > 0;) {
    if (dimensions[d] != 0 && sizes[d + 1] > most / dimensions[d])
      lexer.refuse(kVariableLimit, name.origin());
    sizes[d] = dimensions[d] * sizes[d + 1];
  }
  if (!dimensions.empty()) variable.count = sizes[0];
  if (!lexer.accept("=")) return variable;
  if (variable.handle != ir::Handle::None) {
    if (!lexer.at("{")) lexer.fail_expecting("'{'");
    variable.handle_fields = lexer.take_text_through("}");
    return variable;
  }
  parse_initializer(reader, variable, sizes);
  if (variable.count == 0)
    variable.count = round_up<u64>(variable.initializer.size(), std::max<u64>(sizes[1], 1));
  return variable;
}

/// Calls `declare` on each name that one declarator has: its own, or the members of `name<count>`.
template <class Declare>
void for_each_name(Reader& reader, Declare declare) {
  const Token name = parse_name(reader.lexer);
  const std::optional<u32> count = parse_count(reader.lexer);
  if (!count) return declare(name);
  if (reader.lexer.at("[") || reader.lexer.at("=")) reader.lexer.fail_expecting("';'");
  for (u32 number = 0; number < *count; ++number) declare(reader.scopes.member_of(name, number));
}

void declare_module_variable(Reader& reader, const Prefix& prefix, const Token& name) {
  std::vector<ir::Item>& items = reader.module.items;
  const std::optional<Meaning> earlier = reader.scopes.find_global(name.text);
  // An initialiser may hold the variable's own address.
  if (!earlier || prefix.variable.linkage != ir::Linkage::Extern)
    reader.scopes.declare_global(
        name.text, {{Atom::Kind::ModuleSymbol, false, next_index(items)}, prefix.width});
  try {
    items.emplace_back(parse_declarator(reader, prefix, name));
  } catch (const Abandoned&) {
    reader.scopes.forget_global(name.text);
    reader.scopes.excuse(name.text);
    throw;
  }
}

/// Declares what one declarator names, and adds it to `declared`.
void declare_local(Reader& reader, ir::Function& function, const Prefix& prefix,
                   std::vector<Atom>& declared) {
  Scopes& scopes = reader.scopes;
  if (!prefix.is_register()) {
    return for_each_name(reader, [&](const Token& name) {
      const Atom symbol{Atom::Kind::LocalSymbol, false, next_index(function.variables)};
      ir::Variable variable = parse_declarator(reader, prefix, name);
      scopes.declare(name, {symbol, prefix.width});
      variable.name = scopes.flatten(name.text);
      function.variables.push_back(std::move(variable));
      declared.push_back(symbol);
    });
  }
  const Token name = parse_name(reader.lexer);
  const std::optional<u32> count = parse_count(reader.lexer);
  scopes.declare(name, {Atom::reg(next_index(function.registers)), prefix.width}, count);
  reader.lexer.spend(reader.lexer.declarations, prefix.width);
  for (u32 element = 0; element < prefix.width; ++element) {
    std::string wanted(name.text);
    if (prefix.width > 1) wanted.append("_").push_back("xyzw"[element]);
    declared.push_back(Atom::reg(next_index(function.registers)));
    function.registers.push_back(
        {scopes.flatten(wanted, count), prefix.variable.type, count, name.origin()});
  }
}

template <class ParseOne>
void parse_in_parentheses(Lexer& lexer, bool takes_registers, ParseOne parse_one) {
  lexer.expect("(");
  if (lexer.accept(")")) return;
  do {
    if (!lexer.at(".param") && !(takes_registers && lexer.at(".reg")))
      lexer.fail_expecting("'.param'");
    parse_one(parse_prefix(lexer));
  } while (lexer.accept(","));
  lexer.expect(")");
}

}  // namespace

Token parse_name(Lexer& lexer) {
  if (lexer.peek().text.find_first_of(".:") != std::string_view::npos)
    lexer.fail_expecting("a name");
  return lexer.expect(Kind::Word, "a name");
}

ir::Linkage parse_linkage(Lexer& lexer) {
  using enum ir::Linkage;
  for (const ir::Linkage linkage : {Visible, Extern, Weak, Common}) {
    if (lexer.accept(name_of(linkage))) return linkage;
  }
  return Internal;
}

std::string parse_attributes(Lexer& lexer) {
  if (!lexer.at(".attribute")) return {};
  std::string text = lexer.take_text_through(")");
  // Each `.unified(a, b)` has parentheses of its own.
  while (lexer.at(",") || lexer.at(")")) text += lexer.take_text_through(")");
  return text;
}

bool at_declaration(const Lexer& lexer) {
  return lexer.at(".reg") || lexer.at(".align") || lexer.at(".attribute") ||
         isa::space_of(peek_modifier(lexer));
}

void parse_module_variables(Reader& reader, ir::Linkage linkage) {
  const Token start = reader.lexer.peek();
  Prefix prefix = parse_prefix(reader.lexer);
  if (prefix.is_register())
    reader.lexer.fail(start, "registers can only be declared in a function");
  prefix.variable.linkage = linkage;
  do {
    for_each_name(reader,
                  [&](const Token& name) { declare_module_variable(reader, prefix, name); });
  } while (reader.lexer.accept(","));
  reader.lexer.expect_semicolon();
}

void parse_local_declaration(Reader& reader, ir::Function& function) {
  const Prefix prefix = parse_prefix(reader.lexer);
  std::vector<Atom> declared;
  do {
    declare_local(reader, function, prefix, declared);
  } while (reader.lexer.accept(","));
  reader.lexer.expect_semicolon();
}

void parse_formals(Reader& reader, ir::Function& function, std::vector<Atom>& formals) {
  parse_in_parentheses(reader.lexer, !function.is_entry, [&](const Prefix& prefix) {
    declare_local(reader, function, prefix, formals);
    reader.lexer.require_within(kFormalLimit, formals.size());
  });
}

std::vector<ir::Variable> parse_prototype_formals(Reader& reader) {
  std::vector<ir::Variable> formals;
  parse_in_parentheses(reader.lexer, true, [&](Prefix prefix) {
    const u32 copies = prefix.is_register() ? std::exchange(prefix.width, 1) : 1;
    formals.insert(formals.end(), copies,
                   parse_declarator(reader, prefix, parse_name(reader.lexer)));
  });
  return formals;
}

}  // namespace ptxgen::text
