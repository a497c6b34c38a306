#include "text/lexer.hpp"

#include <fmt/format.h>

#include <charconv>

namespace ptxgen::text {
namespace {

constexpr std::size_t kMaxQuoted = 80;

// Not <cctype>, whose answers depend on the locale.
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool is_name_part(char c) { return is_letter(c) || is_digit(c) || c == '_' || c == '$'; }
bool is_line_end(char c) { return c == '\n' || c == '\r'; }

/// As PowerShell's `>` writes it, with a byte-order mark or without.
bool is_utf16(std::string_view text) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) return true;
  return text.size() >= 4 && (text[0] == 0) != (text[1] == 0) && (text[0] == 0) == (text[2] == 0) &&
         (text[1] == 0) == (text[3] == 0);
}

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

Lexer::Lexer(std::string_view source, std::string_view name) : source_(source), name_(name) {
  require_within(kTextLimit, source.size());
  if (is_utf16(source)) {
    report({1, 1}, "this is UTF-16 text; save it as UTF-8");
    give_up();
  }
  next_ = scan();
}

std::string_view Lexer::beyond() const {
  std::size_t at = position_;
  while (at < source_.size() &&
         (source_[at] == ' ' || source_[at] == '\t' || is_line_end(source_[at])))
    ++at;
  return source_.substr(at);
}

Token Lexer::take() { return last_ = std::exchange(next_, scan()); }

void Lexer::expect(std::string_view text) {
  if (!accept(text)) fail_expecting(fmt::format("'{}'", text));
}

Token Lexer::expect(Token::Kind kind, std::string_view what) {
  if (!at(kind)) fail_expecting(what);
  return take();
}

void Lexer::expect_semicolon() {
  if (accept(";")) return;
  if (!at_new_line() && !at("}")) fail_expecting("';'");
  report({last_.line, last_.column + static_cast<int>(last_.text.size())},
         fmt::format("expected ';' after '{}'", last_.text.substr(0, kMaxQuoted)));
}

ir::Atom Lexer::take_literal() { return value_of(expect(Token::Kind::Number, "a number")); }

u64 Lexer::take_count(std::string_view what, u64 limit) {
  const Token token = expect(Token::Kind::Number, what);
  const ir::Atom atom = value_of(token);
  if (atom.kind != ir::Atom::Kind::Integer || atom.value > limit) {
    fail(token, fmt::format("{} must be a whole number up to {}", what, limit));
  }
  return atom.value;
}

void Lexer::copy_token(std::string& text) {
  if (at(Token::Kind::Invalid)) fail_expecting("PTX");
  text += take().text;
  if (at_new_line()) {
    text += '\n';
  } else if (next_.text.data() != last_.text.data() + last_.text.size()) {
    text += ' ';
  }
}

std::string Lexer::take_text_through(std::string_view closer) {
  std::string text;
  while (!at(closer) && !at(Token::Kind::End)) copy_token(text);
  expect(closer);
  return text.append(closer);
}

void Lexer::report(const ir::Origin& origin, std::string message, Mistake::Kind kind) {
  if (has_given_up_) return;
  mistakes_.push_back({kind, origin, std::move(message)});
  if (mistakes_.size() == kMaxMistakes) give_up();
}

void Lexer::fail(const Token& token, std::string message) {
  report(token.origin(), std::move(message));
  throw Abandoned();
}

void Lexer::fail_expecting(std::string_view what) {
  const Token found = next_;
  if (at(Token::Kind::End)) {
    report(found.origin(), fmt::format("expected {}, but the text ends", what));
  } else if (!at(Token::Kind::Invalid)) {
    fail(found, fmt::format("expected {}, found '{}'", what, found.text.substr(0, kMaxQuoted)));
  } else if (found.text[0] == '"') {
    fail(found, "this string is never closed");
  } else if (found.text[0] == '/') {
    report(found.origin(), "this comment is never closed");
  } else {
    fail(found, fmt::format("byte 0x{:02X} is not PTX, which is ASCII text",
                            static_cast<u8>(found.text[0])));
  }
  give_up();
  throw Abandoned();
}

void Lexer::refuse(const Limit& limit, const ir::Origin& origin) const {
  throw ArgumentError(fmt::format("{}:{}:{}: this is over the limit of {} {}", name_, origin.line,
                                  origin.column, limit.most, limit.what));
}

void Lexer::give_up() {
  has_given_up_ = true;
  position_ = source_.size();
  next_ = here();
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
    for (++position_; is_name_part(ahead()) || (ahead() == ':' && ahead(1) == ':');)
      position_ += ahead() == ':' ? 2U : 1U;
  } else if (c == '"') {
    token.kind = scan_string() ? Token::Kind::String : Token::Kind::Invalid;
  } else if (c == '/' && ahead(1) == '*') {
    token.kind = Token::Kind::Invalid;
    position_ = source_.size();
  } else if (c > ' ' && c <= '~') {
    token.kind = Token::Kind::Punctuation;
    scan_punctuation();
  } else {
    token.kind = Token::Kind::Invalid;
    for (++position_; static_cast<u8>(ahead()) > '~';) ++position_;
  }
  token.text = source_.substr(start, position_ - start);
  if (token.text.size() > kTokenLimit.most && token.kind != Token::Kind::Invalid)
    refuse(kTokenLimit, token.origin());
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
      if (last_token_line_ == line_) continue;
      spend(statements);
      comments_.push_back(ir::Comment::from(source_.substr(start, position_ - start)));
    } else if (c == '#' && at_line_marker()) {
      while (position_ < source_.size() && !is_line_end(ahead())) ++position_;
    } else if (c != '/' || ahead(1) != '*' || !skip_block_comment()) {
      return;
    }
  }
}

void Lexer::skip_line_end() {
  position_ += ahead() == '\r' && ahead(1) == '\n' ? 2U : 1U;
  line_start_ = position_;
  ++line_;
}

bool Lexer::skip_block_comment() {
  const std::size_t end = source_.find("*/", position_ + 2);
  if (end == std::string_view::npos) return false;
  while (position_ < end + 2) {
    if (is_line_end(ahead())) {
      skip_line_end();
    } else {
      ++position_;
    }
  }
  return true;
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

bool Lexer::scan_string() {
  for (++position_; ahead() != '"'; ++position_) {
    if (ahead() == '\\') ++position_;
    if (position_ >= source_.size() || is_line_end(ahead())) return false;
  }
  ++position_;
  return true;
}

void Lexer::scan_punctuation() {
  const char first = ahead();
  const char second = ahead(1);
  const bool is_pair = second == '=' ? first == '<' || first == '>' || first == '=' || first == '!'
                                     : second == first && std::string_view("<>&|@").find(first) !=
                                                              std::string_view::npos;
  position_ += is_pair ? 2 : 1;
}

/// Whether `#line 7 "name"` or `# 7 "name"` is next, as the C preprocessor leaves them.
bool Lexer::at_line_marker() const {
  std::size_t distance = 1;
  while (ahead(distance) == ' ') ++distance;
  return is_digit(ahead(distance)) || source_.substr(position_ + distance).starts_with("line");
}

ir::Atom Lexer::value_of(const Token& number) {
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
    fail(number,
         fmt::format("'{}' is not a number of at most 64 bits", number.text.substr(0, kMaxQuoted)));
  return atom;
}

}  // namespace ptxgen::text
