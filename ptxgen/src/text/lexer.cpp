#include "text/lexer.hpp"

#include <fmt/format.h>

#include <charconv>

namespace ptxgen::text {
namespace {

// Not <cctype>, whose answers depend on the locale.
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool is_name_part(char c) { return is_letter(c) || is_digit(c) || c == '_' || c == '$'; }
bool is_line_end(char c) { return c == '\n' || c == '\r'; }

/// The letter of a `0x`, `0b`, `0f` or `0d` prefix, in lower case, or else 0.
char prefix_of(std::string_view number) {
  if (number.size() < 2 || number[0] != '0' || !is_letter(number[1])) return 0;
  const auto letter = static_cast<char>(number[1] | 0x20);
  return std::string_view("xbfd").find(letter) != std::string_view::npos ? letter : '\0';
}

template <class T, class... Format>
bool read_all(std::string_view text, T& value, Format... format) {
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), value, format...);
  return error == std::errc{} && end == text.data() + text.size();
}

}  // namespace

Lexer::Lexer(std::string_view source, std::string name) : source_(source), name_(std::move(name)) {
  next_ = scan();
}

Token Lexer::take() { return std::exchange(next_, scan()); }

bool Lexer::accept(std::string_view text) {
  if (!at(text)) return false;
  take();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!accept(text)) fail_expecting(fmt::format("'{}'", text));
}

Token Lexer::expect(Token::Kind kind, std::string_view what) {
  if (!at(kind)) fail_expecting(what);
  return take();
}

ir::Atom Lexer::take_literal() {
  const bool negative = accept("-");
  ir::Atom atom = value_of(expect(Token::Kind::Number, "a number"));
  if (!negative) return atom;
  if (atom.kind == ir::Atom::Kind::Integer) {
    atom.value = 0 - atom.value;
  } else {
    atom.value ^= u64{1} << (atom.kind == ir::Atom::Kind::Float32 ? 31 : 63);
  }
  return atom;
}

u64 Lexer::take_count(std::string_view what, u64 limit) {
  const Token token = expect(Token::Kind::Number, what);
  const ir::Atom atom = value_of(token);
  if (atom.kind != ir::Atom::Kind::Integer || atom.value > limit) {
    fail(token, fmt::format("{} must be a whole number up to {}", what, limit));
  }
  return atom.value;
}

void Lexer::fail(const Token& token, const std::string& reason) const {
  throw ParseError(name_, token.line, token.column, reason);
}

void Lexer::fail_expecting(std::string_view what) const {
  if (at(Token::Kind::End)) fail(next_, fmt::format("expected {}, but the text ends", what));
  fail(next_, fmt::format("expected {}, found '{}'", what, next_.text.substr(0, 80)));
}

char Lexer::ahead(std::size_t distance) const {
  return position_ + distance < source_.size() ? source_[position_ + distance] : '\0';
}

Token Lexer::here() const {
  return {Token::Kind::End, {}, line_, static_cast<int>(position_ - line_start_) + 1};
}

Token Lexer::scan() {
  skip_blanks();
  Token token = here();
  if (position_ == source_.size()) return token;
  const std::size_t start = position_;
  const char c = ahead();
  if (is_digit(c) || (c == '.' && is_digit(ahead(1)))) {
    token.kind = Token::Kind::Number;
    scan_number();
  } else if (is_name_part(c) || c == '%') {
    token.kind = Token::Kind::Word;
    scan_word();
  } else if (c == '.' && is_name_part(ahead(1))) {
    token.kind = Token::Kind::Directive;
    for (++position_; is_name_part(ahead());) ++position_;
  } else if (c == '"') {
    token.kind = Token::Kind::String;
    scan_string(token);
  } else if (c > ' ' && c <= '~') {
    token.kind = Token::Kind::Punctuation;
    ++position_;
  } else {
    fail(token, fmt::format("byte 0x{:02X} is not PTX, which is ASCII text", static_cast<u8>(c)));
  }
  token.text = source_.substr(start, position_ - start);
  last_token_line_ = line_;
  return token;
}

void Lexer::skip_blanks() {
  while (true) {
    const char c = ahead();
    if (c == ' ' || c == '\t' || c == '\f' || c == '\v') {
      ++position_;
    } else if (is_line_end(c)) {
      skip_line_end();
    } else if (c == '/' && ahead(1) == '/') {
      const std::size_t start = position_ + (ahead(2) == ' ' ? 3 : 2);
      while (position_ < source_.size() && !is_line_end(ahead())) ++position_;
      if (last_token_line_ != line_)
        comments_.push_back(ir::Comment::from(source_.substr(start, position_ - start)));
    } else if (c == '/' && ahead(1) == '*') {
      skip_block_comment();
    } else {
      return;
    }
  }
}

void Lexer::skip_line_end() {
  position_ += ahead() == '\r' && ahead(1) == '\n' ? 2U : 1U;
  line_start_ = position_;
  ++line_;
}

void Lexer::skip_block_comment() {
  const std::size_t end = source_.find("*/", position_ + 2);
  if (end == std::string_view::npos) fail(here(), "this comment is never closed");
  while (position_ < end + 2) {
    if (is_line_end(ahead())) {
      skip_line_end();
    } else {
      ++position_;
    }
  }
}

void Lexer::scan_word() {
  for (++position_;;) {
    if (is_name_part(ahead()) || (ahead() == '.' && is_name_part(ahead(1)))) {
      ++position_;
    } else if (ahead() == ':' && ahead(1) == ':') {
      position_ += 2;
    } else {
      return;
    }
  }
}

void Lexer::scan_number() {
  const bool is_decimal = prefix_of(source_.substr(position_, 2)) == 0;
  while (is_name_part(ahead()) || ahead() == '.') {
    const bool has_sign =
        is_decimal && (ahead() | 0x20) == 'e' && (ahead(1) == '+' || ahead(1) == '-');
    position_ += has_sign ? 2 : 1;
  }
}

void Lexer::scan_string(const Token& start) {
  for (++position_; ahead() != '"'; position_ += ahead() == '\\' ? 2U : 1U) {
    if (position_ >= source_.size() || is_line_end(ahead()))
      fail(start, "this string is never closed");
  }
  ++position_;
}

ir::Atom Lexer::value_of(const Token& number) const {
  using Kind = ir::Atom::Kind;
  std::string_view digits = number.text;
  const char prefix = prefix_of(digits);
  if (prefix != 0) digits.remove_prefix(2);
  ir::Atom atom{Kind::Integer};
  bool is_valid = false;
  if (prefix == 'f' || prefix == 'd') {
    atom.kind = prefix == 'f' ? Kind::Float32 : Kind::Float64;
    is_valid = digits.size() == (prefix == 'f' ? 8U : 16U) && read_all(digits, atom.value, 16);
  } else if (prefix == 0 && digits.find_first_of(".eE") != std::string_view::npos) {
    double value = 0;
    is_valid = read_all(digits, value);
    atom = {Kind::Float64, false, 0, bits_of(value)};
  } else {
    if (digits.ends_with('U')) digits.remove_suffix(1);
    const int base = prefix == 'x' ? 16 : prefix == 'b' ? 2 : digits.starts_with('0') ? 8 : 10;
    is_valid = read_all(digits, atom.value, base);
  }
  if (!is_valid)
    fail(number, fmt::format("'{}' is not a number of at most 64 bits", number.text.substr(0, 80)));
  return atom;
}

}  // namespace ptxgen::text
