// The grammar of modules, declarations and statements.
#include "text/parser.hpp"

#include <fmt/format.h>

#include <bit>
#include <charconv>
#include <limits>

#include "text/operands.hpp"
#include "text/printer.hpp"

namespace ptxgen::text {
namespace {

using ir::Atom;
using Kind = Token::Kind;

constexpr u64 kMaxElements = u64{1} << 40;

constexpr u64 kMaxAlignment = u64{1} << 20;
constexpr std::size_t kMaxRank = 16;
constexpr u64 kMaxU32 = std::numeric_limits<u32>::max();

template <class List>
u32 next_index(const List& list) {
  return static_cast<u32>(list.size());
}

class Parser {
 public:
  Parser(std::string_view source, const std::string& name)
      : lexer_(source, name), scopes_(lexer_) {}

  ir::Module parse() && {
    parse_header();
    while (!lexer_.at(Kind::End)) parse_item();
    return std::move(module_);
  }

 private:
  void parse_header() {
    module_.header = lexer_.take_comments();
    lexer_.expect(".version");
    module_.version = parse_version();
    lexer_.expect(".target");
    const Token name = lexer_.expect(Kind::Word, "a target such as sm_80");
    const std::optional<Target> target = Target::parse(name.text);
    if (!target) lexer_.fail(name, fmt::format("'{}' is not a target such as sm_80", name.text));
    module_.target = *target;
    while (lexer_.accept(","))
      module_.target_options.emplace_back(lexer_.expect(Kind::Word, "a target option").text);
    module_.address_size = lexer_.accept(".address_size")
                               ? static_cast<u32>(lexer_.take_count("the address size", 64))
                               : 32;
  }

  Version parse_version() {
    const Token token = lexer_.expect(Kind::Number, "a version such as 8.0");
    const char* end = token.text.data() + token.text.size();
    Version version;
    const char* dot = std::from_chars(token.text.data(), end, version.major).ptr;
    if (end - dot < 2 || *dot != '.' || std::from_chars(dot + 1, end, version.minor).ptr != end) {
      lexer_.fail(token, fmt::format("'{}' is not a version such as 8.0", token.text));
    }
    return version;
  }

  void parse_item() {
    if (const auto directive = accept_directive()) {
      module_.items.emplace_back(*directive);
      return;
    }
    const ir::Linkage linkage = parse_linkage();
    if (lexer_.at(".entry") || lexer_.at(".func")) {
      module_.items.emplace_back(parse_function(linkage));
      return;
    }
    if (!peek_space()) lexer_.fail_expecting("a function or a variable");
    ir::Variable common = parse_variable_type();
    common.linkage = linkage;
    do {
      const Token name = parse_name();
      scopes_.declare_global(name.text, next_index(module_.items));
      module_.items.emplace_back(parse_declarator(common, name));
    } while (lexer_.accept(","));
    lexer_.expect(";");
  }

  ir::Linkage parse_linkage() {
    using enum ir::Linkage;
    for (const ir::Linkage linkage : {Visible, Extern, Weak, Common}) {
      if (lexer_.accept(name_of(linkage))) return linkage;
    }
    return Internal;
  }

  // Directives kept as text.

  std::optional<ir::Directive> accept_directive() {
    if (lexer_.at(".loc") || lexer_.at(".file")) return take_line();
    if (lexer_.at(".section")) return take_through("}");
    for (const std::string_view name :
         {".pragma", ".alias", ".callprototype", ".calltargets", ".branchtargets"}) {
      if (lexer_.at(name)) return take_through(";");
    }
    return std::nullopt;
  }

  /// Moves the next token to `text`, keeping line breaks and single spaces but not comments.
  void copy_token(std::string& text) {
    const Token token = lexer_.take();
    text += token.text;
    if (lexer_.peek().line != token.line) {
      text += '\n';
    } else if (lexer_.peek().text.data() != token.text.data() + token.text.size()) {
      text += ' ';
    }
  }

  static ir::Directive trimmed(std::string text) {
    text.erase(text.find_last_not_of(" \n") + 1);
    return {std::move(text)};
  }

  ir::Directive take_line() {
    std::string text;
    for (const int line = lexer_.peek().line; !lexer_.at(Kind::End) && lexer_.peek().line == line;)
      copy_token(text);
    return trimmed(std::move(text));
  }

  ir::Directive take_through(std::string_view last) {
    std::string text;
    while (!lexer_.at(last) && !lexer_.at(Kind::End)) copy_token(text);
    lexer_.expect(last);
    return {text.append(last)};
  }

  // Variables and registers.

  std::optional<isa::Mod> peek_modifier() const {
    return lexer_.at(Kind::Directive) ? isa::modifier_named(lexer_.peek().text.substr(1))
                                      : std::nullopt;
  }

  std::optional<Space> peek_space() const {
    return isa::space_of(peek_modifier().value_or(isa::Mod::None));
  }

  Type parse_type() {
    const std::optional<isa::Mod> mod = peek_modifier();
    if (!mod || !isa::is_type(*mod)) lexer_.fail_expecting("a scalar type such as .b32");
    lexer_.take();
    return static_cast<Type>(*mod);
  }

  Token parse_name() {
    if (lexer_.peek().text.find_first_of(".:") != std::string_view::npos)
      lexer_.fail_expecting("a name");
    return lexer_.expect(Kind::Word, "a name");
  }

  u32 parse_alignment() {
    const Token token = lexer_.peek();
    const u64 align = lexer_.take_count("an alignment", kMaxAlignment);
    if (!std::has_single_bit(align)) lexer_.fail(token, "an alignment must be a power of two");
    return static_cast<u32>(align);
  }

  /// From the state space to just before the name. A vector becomes an aligned array.
  ir::Variable parse_variable_type() {
    ir::Variable variable{.name = {}, .space = peek_space().value()};
    lexer_.take();
    if (lexer_.at(".attribute")) variable.attributes = take_through(")").text;
    if (lexer_.accept(".align")) variable.align = parse_alignment();
    if (lexer_.at(".v2") || lexer_.at(".v4")) variable.count = lexer_.take().text == ".v2" ? 2 : 4;
    const Token type = lexer_.peek();
    variable.type = parse_type();
    if (variable.type == Type::Pred) lexer_.fail(type, "only a register can be a predicate");
    if (variable.count)
      variable.align = std::max(variable.align, static_cast<u32>(variable.bytes()));
    if (lexer_.at(".ptr")) {
      std::string attributes;
      while (lexer_.at(Kind::Directive) || lexer_.at(Kind::Number)) copy_token(attributes);
      variable.attributes = trimmed(std::move(attributes)).text;
    }
    return variable;
  }

  /// The dimensions and the initialiser that follow a name. Both are flattened.
  ir::Variable parse_declarator(ir::Variable variable, const Token& name) {
    variable.name = name.text;
    variable.origin = name.origin();
    std::vector<u64> dimensions;
    while (lexer_.accept("[")) {
      const bool is_open = dimensions.empty() && lexer_.at("]");
      dimensions.push_back(is_open ? 0 : lexer_.take_count("an array size", kMaxElements));
      lexer_.expect("]");
    }
    if (variable.count) dimensions.push_back(*variable.count);
    if (dimensions.size() > kMaxRank)
      lexer_.fail(name, fmt::format("an array has at most {} dimensions", kMaxRank));

    // sizes[d] is the number of elements in a brace at depth d.
    std::vector<u64> sizes(dimensions.size() + 1, 1);
    for (std::size_t d = dimensions.size(); d-- > 0;) {
      if (dimensions[d] != 0 && sizes[d + 1] > kMaxElements / dimensions[d])
        lexer_.fail(name, "this array is too large");
      sizes[d] = dimensions[d] * sizes[d + 1];
    }
    if (!dimensions.empty()) variable.count = sizes[0];
    if (lexer_.accept("=")) {
      parse_initializer(variable.initializer, sizes);
      if (variable.count == 0)
        variable.count = round_up<u64>(variable.initializer.size(), std::max<u64>(sizes[1], 1));
    }
    return variable;
  }

  /// ptxas leaves no gap after a short row, whatever C would do, and so neither does this.
  void parse_initializer(std::vector<Atom>& values, std::span<const u64> sizes) {
    const Token start = lexer_.peek();
    if (sizes.size() == 1) {
      values.push_back(parse_initial_value());
      return;
    }
    const std::size_t first = values.size();
    lexer_.expect("{");
    do {
      parse_initializer(values, sizes.subspan(1));
    } while (lexer_.accept(","));
    lexer_.expect("}");
    if (sizes[0] != 0 && values.size() - first > sizes[0])
      lexer_.fail(start, "there are more values than elements");
  }

  Atom parse_initial_value() {
    const bool is_generic = lexer_.accept("generic");
    if (is_generic) lexer_.expect("(");
    const Token start = lexer_.peek();
    Atom value = parse_atom(lexer_, scopes_);
    if (value.kind != Atom::Kind::ModuleSymbol && (is_generic || !value.is_literal())) {
      lexer_.fail(start, "an initial value must be a constant or a module's address");
    }
    if (is_generic) {
      lexer_.expect(")");
      value.kind = Atom::Kind::GenericAddress;
      if (lexer_.accept("+")) value.value += lexer_.take_count("an offset", kMaxElements);
    }
    return value;
  }

  Atom declare_variable(ir::Function& function, const ir::Variable& common) {
    const Token name = parse_name();
    const Atom symbol{Atom::Kind::LocalSymbol, false, next_index(function.variables)};
    function.variables.push_back(parse_declarator(common, name));
    function.variables.back().name = scopes_.declare(name, symbol);
    return symbol;
  }

  Atom declare_registers(ir::Function& function, Type type) {
    const Token name = parse_name();
    std::optional<u32> count;
    if (lexer_.accept("<")) {
      count = static_cast<u32>(lexer_.take_count("a register count", kMaxU32));
      lexer_.expect(">");
    }
    const Atom reg = Atom::reg(next_index(function.registers));
    function.registers.push_back({scopes_.declare(name, reg, count), type, count});
    return reg;
  }

  // Functions.

  ir::Function parse_function(ir::Linkage linkage) {
    ir::Function function{.name = {}, .linkage = linkage};
    scopes_.open(lexer_.peek());
    function.is_entry = lexer_.take().text == ".entry";
    if (!function.is_entry && lexer_.at("(")) function.results = parse_formals(function);
    const Token name = parse_name();
    function.name = name.text;
    scopes_.declare_global(name.text, next_index(module_.items));
    if (lexer_.at("(")) function.parameters = parse_formals(function);
    parse_tuning(function);
    function.has_body = !lexer_.accept(";");
    if (function.has_body) parse_body(function);
    scopes_.close();
    scopes_.finish(function);
    return function;
  }

  std::vector<Atom> parse_formals(ir::Function& function) {
    std::vector<Atom> formals;
    lexer_.expect("(");
    if (lexer_.accept(")")) return formals;
    do {
      if (!function.is_entry && lexer_.accept(".reg")) {
        formals.push_back(declare_registers(function, parse_type()));
      } else {
        if (!lexer_.at(".param")) lexer_.fail_expecting("'.param'");
        formals.push_back(declare_variable(function, parse_variable_type()));
      }
    } while (lexer_.accept(","));
    lexer_.expect(")");
    return formals;
  }

  void parse_tuning(ir::Function& function) {
    while (lexer_.at(Kind::Directive)) {
      if (lexer_.at(".pragma")) {
        function.tuning.push_back(ir::Tuning::named(take_through(";").text, {}));
        continue;
      }
      const Token name = lexer_.take();
      std::vector<u32> values;
      while (values.empty() ? lexer_.at(Kind::Number) : lexer_.accept(",")) {
        values.push_back(static_cast<u32>(lexer_.take_count(name.text, kMaxU32)));
      }
      function.tuning.push_back(ir::Tuning::named(name.text, std::move(values)));
    }
  }

  void parse_body(ir::Function& function) {
    lexer_.take_comments();
    lexer_.expect("{");
    for (int depth = 1; depth > 0;) {
      for (ir::Comment& comment : lexer_.take_comments())
        function.body.emplace_back(std::move(comment));
      if (lexer_.at("{")) {
        scopes_.open(lexer_.take());
        ++depth;
      } else if (lexer_.accept("}")) {
        if (--depth > 0) scopes_.close();
      } else {
        parse_statement(function);
      }
    }
  }

  void parse_statement(ir::Function& function) {
    if (lexer_.at(Kind::Directive)) return parse_declaration(function);
    const Atom guard = lexer_.accept("@") ? parse_atom(lexer_, scopes_) : Atom{};
    const Token word =
        lexer_.expect(Kind::Word, guard ? "an instruction" : "an instruction or '}'");
    if (!guard && lexer_.accept(":")) {
      const u32 index = next_index(function.labels);
      function.labels.push_back(scopes_.declare(word, {Atom::Kind::Label, false, index}));
      function.body.emplace_back(ir::Label{index});
    } else {
      function.body.emplace_back(parse_instruction(lexer_, scopes_, function, guard, word));
    }
  }

  void parse_declaration(ir::Function& function) {
    if (const auto directive = accept_directive()) {
      function.body.emplace_back(*directive);
      return;
    }
    if (lexer_.accept(".reg")) {
      const Type type = parse_type();
      do {
        declare_registers(function, type);
      } while (lexer_.accept(","));
    } else {
      const ir::Linkage linkage = parse_linkage();
      if (!peek_space()) lexer_.fail_expecting("a declaration or an instruction");
      ir::Variable common = parse_variable_type();
      common.linkage = linkage;
      do {
        declare_variable(function, common);
      } while (lexer_.accept(","));
    }
    lexer_.expect(";");
  }

  Lexer lexer_;
  Scopes scopes_;
  ir::Module module_;
};

}  // namespace

std::string_view without_wrapping(std::string_view source) {
  if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);
  return source.substr(0, source.find_last_not_of('\0') + 1);
}

ir::Module parse(std::string_view source, const std::string& name) {
  return Parser(source, name).parse();
}

}  // namespace ptxgen::text
