// Typed values. Operators emit instructions, in the order in which C++ evaluates them.
#pragma once

#include <concepts>
#include <optional>
#include <ptxgen/detail/untyped.hpp>
#include <utility>
#include <vector>

namespace ptxgen {

template <Scalar T>
class Val;
template <Scalar T>
class Var;

namespace detail {

/// Types with integer arithmetic. The 8-bit integers, like f16 and bf16, are only for storage.
template <class T>
concept Integer = std::is_integral_v<T> &&(sizeof(T) >= 2);
template <class T>
concept Arithmetic = Integer<T> || std::is_floating_point_v<T>;
template <class T>
concept Bitwise = Integer<T> || std::same_as<T, bool>;

/// A C++ number that may stand for a T: the very type, or for an integer, any integer that fits.
template <class L, class T>
concept LiteralFor = std::same_as<L, T> ||
    (std::integral<L>&& std::integral<T> && !std::same_as<L, bool> && !std::same_as<T, bool>);

}  // namespace detail

/// An operand: a Val, a Var or a literal, with the line that passed it. Use it for parameters
/// only; to keep one, convert it to a Val.
template <Scalar T>
struct Arg : detail::Use {
  Arg(const Val<T>& val, Site line = Site::current()) : Use{val.untyped(), line} {}
  Arg(const Var<T>& var, Site line = Site::current()) : Use{var.untyped(), line} {}
  template <detail::LiteralFor<T> L>
  Arg(L number, Site line = Site::current())
      : Use{detail::literal(type_of<T>(), type_of<L>(), bits_of(number), line), line} {}
};

namespace detail {

/// The operations on Val<T> and Var<T>. Both operands have one type: nothing converts silently.
///
/// Integers wrap. Floats round to nearest at every step and are never fused, so a GPU and the
/// interpreter agree to the bit; write fma() to fuse.
template <Scalar T>
struct Operators {
  using value_type = T;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PTXGEN_BINARY(function, operation, Result, Right, Allowed)   \
  friend auto function(Arg<T> a, Arg<Right> b) requires Allowed<T> { \
    return Val<Result>(apply(Binary::operation, a, b));              \
  }
  // clang-format off
  PTXGEN_BINARY(operator+,  Add, T,    T,   Arithmetic)
  PTXGEN_BINARY(operator-,  Sub, T,    T,   Arithmetic)
  PTXGEN_BINARY(operator*,  Mul, T,    T,   Arithmetic)
  PTXGEN_BINARY(operator/,  Div, T,    T,   Arithmetic)
  PTXGEN_BINARY(operator%,  Rem, T,    T,   Integer)
  PTXGEN_BINARY(operator&,  And, T,    T,   Bitwise)
  PTXGEN_BINARY(operator|,  Or,  T,    T,   Bitwise)
  PTXGEN_BINARY(operator^,  Xor, T,    T,   Bitwise)
  PTXGEN_BINARY(operator<<, Shl, T,    u32, Integer)
  PTXGEN_BINARY(operator>>, Shr, T,    u32, Integer)
  PTXGEN_BINARY(operator==, Eq,  bool, T,   Arithmetic)
  PTXGEN_BINARY(operator!=, Ne,  bool, T,   Arithmetic)
  PTXGEN_BINARY(operator<,  Lt,  bool, T,   Arithmetic)
  PTXGEN_BINARY(operator<=, Le,  bool, T,   Arithmetic)
  PTXGEN_BINARY(operator>,  Gt,  bool, T,   Arithmetic)
  PTXGEN_BINARY(operator>=, Ge,  bool, T,   Arithmetic)
  // Given one NaN, these two return the other operand.
  PTXGEN_BINARY(min,        Min, T,    T,   Arithmetic)
  PTXGEN_BINARY(max,        Max, T,    T,   Arithmetic)
  // The upper half of the whole product.
  PTXGEN_BINARY(mul_high,   MulHigh, T, T,  Integer)
  // clang-format on
#undef PTXGEN_BINARY
  // NOLINTEND(bugprone-macro-parentheses)

  friend Val<T> operator-(Arg<T> a) requires Arithmetic<T> {
    return Val<T>(apply(Unary::Negate, a));
  }
  friend Val<T> operator~(Arg<T> a) requires Integer<T> { return Val<T>(apply(Unary::Not, a)); }
  friend Val<T> operator!(Arg<T> a) requires std::same_as<T, bool> {
    return Val<T>(apply(Unary::Not, a));
  }
  friend Val<T> abs(Arg<T> a) requires Arithmetic<T> && std::is_signed_v<T> {
    return Val<T>(apply(Unary::Abs, a));
  }
  friend Val<T> sqrt(Arg<T> a) requires std::floating_point<T> {
    return Val<T>(apply(Unary::Sqrt, a));
  }

  /// a × b + c, rounded once.
  friend Val<T> fma(Arg<T> a, Arg<T> b, Arg<T> c) requires Arithmetic<T> {
    return Val<T>(multiply_add(a, b, c));
  }
};

/// A Val or a Var.
template <class E>
concept Expression = std::derived_from<E, Operators<typename E::value_type>>;

}  // namespace detail

/// An immutable value. It copies freely, and lives until the block that made it ends.
template <Scalar T>
class Val : public detail::Operators<T> {
 public:
  /// The variable's value at this point of the kernel.
  Val(const Var<T>& var, Site site = Site::current())
      : value_(detail::snapshot({var.untyped(), site})) {}
  explicit Val(const Arg<T>& arg) : value_(detail::snapshot(arg)) {}
  explicit Val(detail::Value value) : value_(value) {}
  Val(const Val&) = default;
  Val& operator=(const Val&) = delete;

  const detail::Value& untyped() const { return value_; }

 private:
  detail::Value value_;
};

/// A mutable register, made by Builder::var(). Assigning to it emits an instruction.
template <Scalar T>
class Var : public detail::Operators<T> {
  using Binary = detail::Binary;

 public:
  explicit Var(detail::Value variable) : value_(variable) {}
  Var(Var&& other) noexcept : value_(other.value_) {
    other.value_.kind = detail::Value::Kind::MovedFrom;
  }
  /// Out of the way of lvalues, so that `a = b` takes the overload that knows its line.
  Var& operator=(const Var&) && = delete;

  Var& operator=(Arg<T> source) & {
    detail::assign(value_, source);
    return *this;
  }
  Var& operator+=(Arg<T> b) requires detail::Arithmetic<T> { return update(Binary::Add, b); }
  Var& operator-=(Arg<T> b) requires detail::Arithmetic<T> { return update(Binary::Sub, b); }
  Var& operator*=(Arg<T> b) requires detail::Arithmetic<T> { return update(Binary::Mul, b); }
  Var& operator/=(Arg<T> b) requires detail::Arithmetic<T> { return update(Binary::Div, b); }
  Var& operator&=(Arg<T> b) requires detail::Bitwise<T> { return update(Binary::And, b); }
  Var& operator|=(Arg<T> b) requires detail::Bitwise<T> { return update(Binary::Or, b); }
  Var& operator^=(Arg<T> b) requires detail::Bitwise<T> { return update(Binary::Xor, b); }
  Var& operator<<=(Arg<u32> b) requires detail::Integer<T> { return update(Binary::Shl, b); }
  Var& operator>>=(Arg<u32> b) requires detail::Integer<T> { return update(Binary::Shr, b); }

  const detail::Value& untyped() const { return value_; }

 private:
  Var& update(Binary operation, const detail::Use& b) {
    detail::assign(value_, {detail::apply(operation, {value_, b.site}, b), b.site});
    return *this;
  }

  detail::Value value_;
};

/// A literal as a Val. It belongs to no builder and never goes out of scope.
template <Scalar T>
Val<T> constant(Arg<T> number) {
  return Val<T>(number);
}

/// Several values of one type, as a vector access yields them. Like a Val it cannot be assigned,
/// since that would emit nothing.
template <Scalar T>
struct Vals : std::vector<Val<T>> {
  using std::vector<Val<T>>::vector;
  Vals() = default;
  Vals(const Vals&) = default;
  Vals(Vals&&) noexcept = default;
  Vals& operator=(const Vals&) = delete;
};

namespace detail {

template <Scalar T>
Vals<T> typed(const std::vector<Value>& values) {
  return Vals<T>(values.begin(), values.end());
}

template <Scalar T>
std::vector<Value> untyped(const Vals<T>& vals) {
  std::vector<Value> values;
  values.reserve(vals.size());
  for (const Val<T>& val : vals) values.push_back(val.untyped());
  return values;
}

}  // namespace detail
}  // namespace ptxgen
