// The grammar of modules, functions and statements, and how to carry on after a mistake.
#include "text/parser.hpp"

#include <algorithm>

#include "ir/uses.hpp"
#include "text/grammar.hpp"

namespace ptxgen::text {
namespace {

using ir::Atom;
using Kind = Token::Kind;

class Parser {
 public:
  Parser(std::string_view source, std::string_view name) : reader_{Lexer(source, name)} {}

  Parsed parse() && {
    parse_header();
    while (!lexer_.at(Kind::End)) attempt([&] { parse_item(); }, [&] { return at_item(); });
    follow_aliases();
    count_uses();
    std::vector<Mistake>& mistakes = lexer_.mistakes();
    std::stable_sort(mistakes.begin(), mistakes.end(), [](const Mistake& a, const Mistake& b) {
      return std::pair(a.origin.line, a.origin.column) < std::pair(b.origin.line, b.origin.column);
    });
    return {std::move(module_), std::move(mistakes)};
  }

 private:
  // Recovery.

  /// Runs `parse`. If that fails, skips until `can_resume`, and returns false. The names in a
  /// declaration that fails are excused.
  template <class Parse, class CanResume>
  bool attempt(Parse parse, CanResume can_resume) {
    const Token start = lexer_.peek();
    const bool declares = start.kind == Kind::Directive;
    try {
      parse();
      return true;
    } catch (const Abandoned&) {
      scopes_.retract_references(start);
      const auto has_moved = [&] { return lexer_.peek().text.data() != start.text.data(); };
      while (!lexer_.at(Kind::End) && !(has_moved() && can_resume())) lexer_.take();
      if (declares && has_moved()) excuse_names(start, lexer_.last());
      return false;
    }
  }

  void excuse_names(const Token& first, const Token& last) {
    for (Lexer again({first.text.data(), last.text.data() + last.text.size()}, {});
         !again.at(Kind::End);) {
      if (const Token token = again.take(); token.kind == Kind::Word) scopes_.excuse(token.text);
    }
  }

  bool at_item() const {
    return begins_item(lexer_.peek()) ||
           (lexer_.at_new_line() && (lexer_.at(".global") || lexer_.at(".const") ||
                                     lexer_.at(".shared") || lexer_.at(".file")));
  }

  bool at_label() const { return lexer_.at(Kind::Word) && lexer_.beyond().starts_with(':'); }

  bool at_statement() const {
    if (lexer_.last().text == ";" || begins_item(lexer_.peek())) return true;
    // A vector's closing brace is followed by more of its instruction.
    if (lexer_.at("}")) return lexer_.beyond().substr(0, 1).find_first_of(",;]|") != 0;
    if (!lexer_.at_new_line() || lexer_.last().text == ",") return false;
    return lexer_.at(Kind::Directive) || lexer_.at("@") || lexer_.at("{") || at_label() ||
           isa::leading_opcode(lexer_.peek().text) != isa::Op::Unknown;
  }

  // Modules.

  /// What the header fails to say is taken to allow the most, so that one mistake stays one.
  void parse_header() {
    module_.header = lexer_.take_comments();
    module_.version = {9, 0};
    module_.target = {90, Target::Reach::Exact};
    const auto at_next_part = [&] {
      return lexer_.at(".target") || lexer_.at(".address_size") || at_item();
    };
    const auto part = [&](auto parse) {
      try {
        parse();
        return true;
      } catch (const Abandoned&) {
        while (!lexer_.at(Kind::End) && !at_next_part()) lexer_.take();
        return false;
      }
    };
    const bool has_version = part([&] { parse_version(reader_); });
    if (has_version || lexer_.at(".target")) part([&] { parse_target(reader_); });
    while (lexer_.at(".target")) part([&] { parse_target(reader_); });
    if (lexer_.accept(".address_size"))
      part([&] {
        module_.address_size = static_cast<u32>(lexer_.take_count("the address size", 64));
      });
    else if (lexer_.mistakes().empty())
      module_.address_size = 32;
  }

  void parse_item() {
    if (const auto directive = accept_directive(reader_)) {
      lexer_.spend(lexer_.declarations);
      module_.items.emplace_back(*directive);
      return;
    }
    const ir::Linkage linkage = parse_linkage(lexer_);
    if (lexer_.at(".entry") || lexer_.at(".func")) return parse_function(linkage);
    if (!at_declaration(lexer_)) lexer_.fail_expecting("a function or a variable");
    parse_module_variables(reader_, linkage);
  }

  /// Points each alias at a body, and not at a declaration that came before it.
  void follow_aliases() {
    for (ir::Item& item : module_.items) {
      auto* function = std::get_if<ir::Function>(&item);
      if (function == nullptr || !function->definition) continue;
      const auto& next = std::get<ir::Function>(module_.items[*function->definition]);
      if (next.definition) function->definition = next.definition;
    }
  }

  void count_uses() const {
    const u64 most_of_an_entry =
        lexer_.values.used + lexer_.statements.used + lexer_.declarations.used;
    if (entries_ * most_of_an_entry <= kUseLimit.most) return;
    const ir::Uses uses(module_);
    u64 count = 0;
    for (const ir::Item& item : module_.items) {
      const auto* entry = std::get_if<ir::Function>(&item);
      if (entry != nullptr && entry->is_entry &&
          (count += uses.count_from(*entry)) > kUseLimit.most)
        lexer_.refuse(kUseLimit, entry->origin);
    }
  }

  // Functions.

  void parse_function(ir::Linkage linkage) {
    const std::size_t earlier_mistakes = lexer_.mistakes().size();
    ir::Function function{.name = {}, .linkage = linkage, .origin = lexer_.peek().origin()};
    function.is_entry = lexer_.at(".entry");
    entries_ += function.is_entry ? 1 : 0;
    lexer_.spend(lexer_.declarations);
    scopes_.open(lexer_.peek());
    function.is_damaged =
        !attempt([&] { parse_signature(function); },
                 [&] { return lexer_.at("{") || lexer_.at(";") || begins_item(lexer_.peek()); });
    function.has_body = lexer_.at("{");
    if (function.has_body) parse_body(function);
    if (!function.has_body) lexer_.accept(";");
    scopes_.finish(function);
    function.is_damaged |= lexer_.has_given_up();

    for (std::size_t i = earlier_mistakes; i < lexer_.mistakes().size(); ++i)
      lexer_.mistakes()[i].function = function.name;
    if (function.has_body) define(function.name);
    module_.items.emplace_back(std::move(function));
  }

  void parse_signature(ir::Function& function) {
    lexer_.take();
    function.attributes = parse_attributes(lexer_);
    if (!function.is_entry && lexer_.at("(")) parse_formals(reader_, function, function.results);
    const Token name = parse_name(lexer_);
    function.name = name.text;
    function.origin = name.origin();
    // The first declaration stands for all.
    if (!scopes_.find_global(name.text))
      scopes_.declare_global(name.text,
                             {{Atom::Kind::ModuleSymbol, false, next_index(module_.items)}});
    if (lexer_.at("(")) parse_formals(reader_, function, function.parameters);
    function.tuning = parse_tuning(lexer_);
    if (!lexer_.at("{") && !lexer_.at(";")) lexer_.fail_expecting("'{' or ';'");
  }

  /// Says that the next item is the body for an earlier declaration, if there is one.
  void define(std::string_view name) {
    const std::optional<Meaning> first = scopes_.find_global(name);
    if (!first || first->atom.index >= module_.items.size()) return;
    auto* declaration = std::get_if<ir::Function>(&module_.items[first->atom.index]);
    if (declaration != nullptr && !declaration->has_body)
      declaration->definition = next_index(module_.items);
  }

  void parse_body(ir::Function& function) {
    SourceLocations locations;
    lexer_.take_comments();
    lexer_.expect("{");
    while (true) {
      for (ir::Comment& comment : lexer_.take_comments())
        function.body.emplace_back(std::move(comment));
      if (lexer_.at("{")) {
        scopes_.open(lexer_.take());
      } else if (lexer_.accept("}")) {
        if (scopes_.depth() == 1) return;
        scopes_.close();
      } else if (lexer_.at(Kind::End) || begins_item(lexer_.peek())) {
        lexer_.report(lexer_.peek().origin(), lexer_.at(Kind::End)
                                                  ? "expected '}', but the text ends"
                                                  : "expected '}' before this");
        function.is_damaged = true;
        return;
      } else if (!attempt([&] { parse_statement(function, locations); },
                          [&] { return at_statement(); })) {
        function.is_damaged = true;
      }
    }
  }

  void parse_statement(ir::Function& function, SourceLocations& locations) {
    lexer_.spend(lexer_.statements);
    if (at_label()) return parse_label(function);
    if (lexer_.at(".loc")) {
      function.body.emplace_back(locations.parse_loc(lexer_));
    } else if (!lexer_.at(Kind::Directive) && !lexer_.at("@@")) {
      const Atom guard = lexer_.accept("@") ? parse_atom(reader_) : Atom{};
      const std::size_t first = function.body.size();
      function.body.emplace_back(parse_instruction(reader_, function, guard));
      for (ir::Statement& statement : std::span(function.body).subspan(first))
        locations.apply_to(std::get<ir::Instruction>(statement).origin);
    } else if (const auto directive = accept_directive(reader_)) {
      function.body.emplace_back(*directive);
    } else {
      if (!at_declaration(lexer_)) lexer_.fail_expecting("a declaration or an instruction");
      parse_local_declaration(reader_, function);
    }
  }

  void parse_label(ir::Function& function) {
    const Token name = parse_name(lexer_);
    lexer_.expect(":");
    try {
      if (accept_target_list(reader_, function, name)) return;
    } catch (const Abandoned&) {
      scopes_.excuse(name.text);
      throw;
    }
    const u32 index = next_index(function.labels);
    scopes_.declare(name, {{Atom::Kind::Label, false, index}});
    function.labels.push_back(scopes_.flatten(name.text));
    function.body.emplace_back(ir::Label{index});
  }

  Reader reader_;
  Lexer& lexer_ = reader_.lexer;
  Scopes& scopes_ = reader_.scopes;
  ir::Module& module_ = reader_.module;
  u64 entries_ = 0;
};

}  // namespace

std::string_view without_wrapping(std::string_view source) {
  if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);
  return source.substr(0, source.find_last_not_of('\0') + 1);
}

Parsed parse_leniently(std::string_view source, std::string_view name) {
  return Parser(without_wrapping(source), name).parse();
}

ir::Module parse(std::string_view source, const std::string& name) {
  Parsed parsed = parse_leniently(source, name);
  if (parsed.mistakes.empty()) return std::move(parsed.module);
  const Mistake& first = parsed.mistakes.front();
  throw ParseError(name, first.origin.line, first.origin.column, first.message);
}

}  // namespace ptxgen::text
