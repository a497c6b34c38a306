#include "text/constants.hpp"

#include <fmt/format.h>

#include <bit>

namespace ptxgen::text {
namespace {

using ir::Atom;

constexpr std::string_view kWarpSizeName = "WARP_SZ";

struct Constant {
  Atom atom;
  bool is_unsigned = false;

  static Constant of(u64 bits, bool is_unsigned) {
    return {{Atom::Kind::Integer, false, 0, bits}, is_unsigned};
  }
  static Constant of(bool truth) { return of(truth ? 1U : 0U, false); }
  static Constant of(double number) { return {{Atom::Kind::Float64, false, 0, bits_of(number)}}; }

  bool is_integer() const { return atom.kind == Atom::Kind::Integer; }
  bool is_double() const { return atom.kind == Atom::Kind::Float64; }
  double number() const { return std::bit_cast<double>(atom.value); }
};

/// How tightly a binary operator binds, as in C; 0 for any other token.
int precedence_of(std::string_view token) {
  constexpr std::pair<std::string_view, int> kOperators[] = {
      {"||", 1}, {"&&", 2}, {"|", 3}, {"^", 4},  {"&", 5},  {"==", 6},
      {"!=", 6}, {"<", 7},  {">", 7}, {"<=", 7}, {">=", 7}, {"<<", 8},
      {">>", 8}, {"+", 9},  {"-", 9}, {"*", 10}, {"/", 10}, {"%", 10}};
  for (const auto& [spelling, precedence] : kOperators) {
    if (spelling == token) return precedence;
  }
  return 0;
}

template <class Number>
std::optional<Constant> compare(std::string_view op, Number a, Number b) {
  if (op == "==") return Constant::of(a == b);
  if (op == "!=") return Constant::of(a != b);
  if (op == "<") return Constant::of(a < b);
  if (op == ">") return Constant::of(a > b);
  if (op == "<=") return Constant::of(a <= b);
  if (op == ">=") return Constant::of(a >= b);
  return std::nullopt;
}

std::optional<Constant> combine_doubles(std::string_view op, double a, double b) {
  if (op == "+") return Constant::of(a + b);
  if (op == "-") return Constant::of(a - b);
  if (op == "*") return Constant::of(a * b);
  if (op == "/") return Constant::of(a / b);
  return compare(op, a, b);
}

/// A divisor is not 0.
std::optional<Constant> combine_integers(std::string_view op, const Constant& left,
                                         const Constant& right) {
  const u64 a = left.atom.value;
  const u64 b = right.atom.value;
  const auto signed_a = static_cast<s64>(a);
  const auto signed_b = static_cast<s64>(b);
  const bool is_unsigned = left.is_unsigned || right.is_unsigned;
  if (op == "+") return Constant::of(a + b, is_unsigned);
  if (op == "-") return Constant::of(a - b, is_unsigned);
  if (op == "*") return Constant::of(a * b, is_unsigned);
  if (op == "/" && is_unsigned) return Constant::of(a / b, true);
  if (op == "/")
    return Constant::of(signed_b == -1 ? 0 - a : static_cast<u64>(signed_a / signed_b), false);
  if (op == "%") return Constant::of(a % b, true);
  if (op == "&") return Constant::of(a & b, is_unsigned);
  if (op == "|") return Constant::of(a | b, is_unsigned);
  if (op == "^") return Constant::of(a ^ b, is_unsigned);
  if (op == "&&") return Constant::of(a != 0 && b != 0);
  if (op == "||") return Constant::of(a != 0 || b != 0);
  if (op == "<<") return Constant::of(a << b % 64, left.is_unsigned);
  if (op == ">>")
    return Constant::of(left.is_unsigned ? a >> b % 64 : static_cast<u64>(signed_a >> b % 64),
                        left.is_unsigned);
  return is_unsigned ? compare(op, a, b) : compare(op, signed_a, signed_b);
}

class Expression {
 public:
  explicit Expression(Lexer& lexer) : lexer_(lexer) {}

  Constant conditional(u64 depth) {
    const Constant condition = binary(1, depth);
    if (!lexer_.at("?")) return condition;
    const Token op = lexer_.take();
    const Constant yes = conditional(depth + 1);
    lexer_.expect(":");
    const Constant no = conditional(depth + 1);
    if (!condition.is_integer() || yes.atom.kind != no.atom.kind) refuse(op);
    return {(condition.atom.value != 0 ? yes : no).atom, yes.is_unsigned || no.is_unsigned};
  }

 private:
  Constant binary(int lowest, u64 depth) {
    Constant left = unary(depth);
    while (precedence_of(lexer_.peek().text) >= lowest) {
      const Token op = lexer_.take();
      left = combine(op, left, binary(precedence_of(op.text) + 1, depth + 1));
    }
    return left;
  }

  Constant combine(const Token& op, const Constant& left, const Constant& right) {
    std::optional<Constant> result;
    if (left.is_integer() && right.is_integer()) {
      if ((op.text == "/" || op.text == "%") && right.atom.value == 0)
        lexer_.fail(op, "this divides by zero");
      result = combine_integers(op.text, left, right);
    } else if (left.is_double() && right.is_double()) {
      result = combine_doubles(op.text, left.number(), right.number());
    }
    if (!result) refuse(op);
    return *result;
  }

  Constant unary(u64 depth) {
    const Token first = lexer_.peek();
    lexer_.require_within(kExpressionLimit, depth);
    if (first.kind == Token::Kind::Number) {
      const Atom atom = lexer_.take_literal();
      return {atom, first.text.ends_with('U') || static_cast<s64>(atom.value) < 0};
    }
    if (lexer_.accept(kWarpSizeName)) return {Atom::integer(kWarpSize)};
    if (lexer_.accept("(")) return parenthesis(depth + 1);
    if (!lexer_.at("+") && !lexer_.at("-") && !lexer_.at("!") && !lexer_.at("~"))
      lexer_.fail_expecting("a constant");
    lexer_.take();
    const Constant operand = unary(depth + 1);
    if (first.text == "+") return operand;
    if (first.text == "-" && operand.is_double()) return Constant::of(-operand.number());
    if (!operand.is_integer()) refuse(first);
    if (first.text == "-") return Constant::of(0 - operand.atom.value, operand.is_unsigned);
    return first.text == "!" ? Constant::of(operand.atom.value == 0)
                             : Constant::of(~operand.atom.value, true);
  }

  /// A cast or an inner expression.
  Constant parenthesis(u64 depth) {
    if (lexer_.at(".s64") || lexer_.at(".u64")) {
      const Token type = lexer_.take();
      lexer_.expect(")");
      const Constant operand = unary(depth);
      if (!operand.is_integer()) refuse(type);
      return {operand.atom, type.text == ".u64"};
    }
    const Constant inner = conditional(depth);
    lexer_.expect(")");
    return inner;
  }

  [[noreturn]] void refuse(const Token& op) {
    lexer_.fail(op, fmt::format("'{}' does not take constants of these types", op.text));
  }

  Lexer& lexer_;
};

}  // namespace

bool at_constant(const Lexer& lexer) {
  if (!lexer.at(Token::Kind::Punctuation))
    return lexer.at(Token::Kind::Number) || lexer.at(kWarpSizeName);
  if (!lexer.at("-") && !lexer.at("!") && !lexer.at("(")) return lexer.at("+") || lexer.at("~");
  const std::string_view rest = lexer.beyond();
  return rest.starts_with(kWarpSizeName) ||
         rest.substr(0, 1).find_first_of("0123456789.(+-!~") == 0;
}

Atom parse_constant(Lexer& lexer) {
  const bool stands_alone =
      lexer.at(Token::Kind::Number) && lexer.beyond().substr(0, 1).find_first_of(",;]}") == 0;
  return stands_alone ? lexer.take_literal() : Expression(lexer).conditional(0).atom;
}

u64 parse_offset(Lexer& lexer) {
  if (lexer.at("-")) lexer.fail(lexer.peek(), "a negative offset is written '+-'");
  if (!lexer.accept("+")) return 0;
  const Token start = lexer.peek();
  const Atom offset = parse_constant(lexer);
  if (offset.kind != Atom::Kind::Integer) lexer.fail(start, "an offset must be an integer");
  return offset.value;
}

}  // namespace ptxgen::text
