#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/ir.hpp"

namespace ptxgen::text {

struct Token {
  enum class Kind : std::uint8_t {
    Word,       ///< a name or a whole mnemonic: `%r1`, `%tid.x`, `ld.global.f32`
    Directive,  ///< `.reg`, `.f32`
    Number,
    String,
    Punctuation,
    End,
  };

  Kind kind = Kind::End;
  std::string_view text;
  int line = 1;
  int column = 1;

  ir::Origin origin() const { return {line, column}; }
};

/// Cuts PTX into tokens, one ahead of its reader. Every failure is a ParseError.
class Lexer {
 public:
  Lexer(std::string_view source, std::string name);

  const Token& peek() const { return next_; }
  bool at(std::string_view text) const { return next_.text == text; }
  bool at(Token::Kind kind) const { return next_.kind == kind; }
  Token take();
  /// Takes the next token if it is `text`.
  bool accept(std::string_view text);
  void expect(std::string_view text);
  Token expect(Token::Kind kind, std::string_view what);

  /// An integer or floating-point constant, with an optional minus.
  ir::Atom take_literal();
  /// A whole number from 0 to `limit`.
  u64 take_count(std::string_view what, u64 limit);

  /// The comments passed since the last call that stood on lines of their own.
  std::vector<ir::Comment> take_comments() { return std::exchange(comments_, {}); }

  [[noreturn]] void fail(const Token& token, const std::string& reason) const;
  [[noreturn]] void fail_expecting(std::string_view what) const;

 private:
  Token scan();
  void skip_blanks();
  void skip_block_comment();
  void skip_line_end();
  void scan_word();
  void scan_number();
  void scan_string(const Token& start);
  Token here() const;
  char ahead(std::size_t distance = 0) const;
  ir::Atom value_of(const Token& number) const;

  std::string_view source_;
  std::string name_;
  std::size_t position_ = 0;
  std::size_t line_start_ = 0;
  int line_ = 1;
  int last_token_line_ = 0;
  std::vector<ir::Comment> comments_;
  Token next_;
};

}  // namespace ptxgen::text
