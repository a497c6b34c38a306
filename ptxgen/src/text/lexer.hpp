#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/limits.hpp"
#include "text/parser.hpp"

namespace ptxgen::text {

struct Token {
  enum class Kind : std::uint8_t {
    Word,       ///< a name or a whole mnemonic: `%r1`, `%tid.x`, `ld.global.f32`
    Directive,  ///< `.reg`, `.f32`
    Number,
    String,
    Punctuation,
    Invalid,  ///< bytes that are not ASCII, or a string or comment that is never closed
    End,
  };

  Kind kind = Kind::End;
  std::string_view text;
  int line = 1;
  int column = 1;

  ir::Origin origin() const { return {line, column}; }
};

/// Thrown, once a mistake is on record, to where the parser can pick up again.
struct Abandoned : std::exception {};

/// Cuts PTX into tokens, one ahead of its reader, and keeps the record of mistakes.
class Lexer {
 public:
  /// `name` is what the refusal past a limit calls the text.
  Lexer(std::string_view source, std::string_view name);

  const Token& peek() const { return next_; }
  bool at(std::string_view text) const { return next_.text == text; }
  bool at(Token::Kind kind) const { return next_.kind == kind; }
  /// Whether the next token is on a later line than the last one taken.
  bool at_new_line() const { return next_.line != last_.line; }
  /// The text from the first character that is no blank after the next token.
  std::string_view beyond() const;
  const Token& last() const { return last_; }

  Token take();
  /// Takes the next token if it is `text`.
  bool accept(std::string_view text) {
    if (!at(text)) return false;
    take();
    return true;
  }
  void expect(std::string_view text);
  Token expect(Token::Kind kind, std::string_view what);
  /// A semicolon that a line's end lacks is a mistake, but no reason to abandon the statement.
  void expect_semicolon();

  /// An integer or floating-point literal.
  ir::Atom take_literal();
  /// A whole number from 0 to `limit`.
  u64 take_count(std::string_view what, u64 limit);

  /// The comments passed since the last call that stood on lines of their own.
  std::vector<ir::Comment> take_comments() { return std::exchange(comments_, {}); }

  /// Tokens as text, with line breaks and single spaces but no comments: up to and with `closer`.
  std::string take_text_through(std::string_view closer);
  /// The same, for as long as `is_wanted(peek())`.
  template <class Predicate>
  std::string take_text_while(Predicate is_wanted) {
    std::string text;
    while (!at(Token::Kind::End) && is_wanted(peek())) copy_token(text);
    return text.erase(text.find_last_not_of(" \n") + 1);
  }

  void report(const ir::Origin& origin, std::string message,
              Mistake::Kind kind = Mistake::Kind::Syntax);
  /// Reports a mistake and throws Abandoned.
  [[noreturn]] void fail(const Token& token, std::string message);
  [[noreturn]] void fail_expecting(std::string_view what);
  /// Skips the rest of the text, and records no more mistakes.
  void give_up();
  bool has_given_up() const { return has_given_up_; }
  std::vector<Mistake>& mistakes() { return mistakes_; }

  /// Throws ArgumentError, which ends the parse, if an amount is past its limit.
  void require_within(const Limit& limit, u64 amount) const {
    if (amount > limit.most) refuse(limit, next_.origin());
  }
  void spend(Quota& quota, u64 amount = 1) const {
    require_within(quota.limit, quota.used += amount);
  }
  [[noreturn]] void refuse(const Limit& limit, const ir::Origin& origin) const;

  Quota statements{kStatementLimit};
  Quota declarations{kDeclarationLimit};
  Quota values{kValueLimit};

 private:
  Token scan();
  void skip_blanks();
  bool skip_block_comment();
  void skip_line_end();
  void scan_word();
  void scan_number();
  bool scan_string();
  void scan_punctuation();
  void copy_token(std::string& text);
  bool at_line_marker() const;
  Token here() const;
  char ahead(std::size_t distance = 0) const;
  ir::Atom value_of(const Token& number);

  std::string_view source_;
  std::string_view name_;
  std::size_t position_ = 0;
  std::size_t line_start_ = 0;
  int line_ = 1;
  int last_token_line_ = 0;
  std::vector<ir::Comment> comments_;
  std::vector<Mistake> mistakes_;
  bool has_given_up_ = false;
  Token last_;
  Token next_;
};

}  // namespace ptxgen::text
