// Python's operators on traced values, with Python's meanings.
#include <cmath>

#include "dsl/values.hpp"

namespace ptxgen::python {
namespace {

using detail::Binary;
using detail::Unary;
using Operator = std::function<Value(nb::handle a, nb::handle b)>;

Value apply(Binary operation, const Value& a, const Value& b) {
  return detail::apply(operation, use(a), use(b));
}

Operator plain(const char* sign, Binary operation, Takes takes) {
  return [=](nb::handle a, nb::handle b) {
    const std::vector<Value> both = operands_of(sign, takes, {a, b});
    return apply(operation, both[0], both[1]);
  };
}

Operator equality(const char* sign, Binary operation) {
  return [=](nb::handle a, nb::handle b) {
    if (value_in(a).type != Type::Pred || value_in(b).type != Type::Pred)
      return plain(sign, operation, Takes::Numbers)(a, b);
    const Value differ = apply(Binary::Xor, value_in(a), value_in(b));
    return operation == Binary::Ne ? differ : detail::apply(Unary::Not, use(differ));
  };
}

Operator shift(const char* sign, Binary operation) {
  return [=](nb::handle a, nb::handle b) {
    const Value bits = is_traced(b) ? cast_to(Type::U32, operands_of(sign, Takes::Integers, {b})[0])
                                    : value_in(b, Type::U32);
    const bool follows = !is_traced(a) || Tracing::promotes();
    return apply(operation,
                 follows ? operands_of(sign, Takes::Integers, {a, b})[0]
                         : operands_of(sign, Takes::Integers, {a})[0],
                 bits);
  };
}

/// PTX rounds a quotient towards zero, and Python down.
Operator flooring(const char* sign, Binary operation) {
  return [=](nb::handle left, nb::handle right) {
    const std::vector<Value> both = operands_of(sign, Takes::Integers, {left, right});
    const Value& a = both[0];
    const Value& b = both[1];
    if (!is_signed(a.type)) return apply(operation, a, b);
    const Value zero = Value::constant(a.type, 0);
    const Value one = Value::constant(a.type, 1);
    if (b.is_constant() && std::has_single_bit(b.bits) && apply(Binary::Gt, b, zero).bits != 0) {
      const auto log = static_cast<u64>(std::countr_zero(b.bits));
      return operation == Binary::Div ? apply(Binary::Shr, a, Value::constant(Type::U32, log))
                                      : apply(Binary::And, a, apply(Binary::Sub, b, one));
    }
    const Value rest = apply(Binary::Rem, a, b);
    const Value is_inexact = apply(Binary::Ne, rest, zero);
    const Value signs_differ = apply(Binary::Lt, apply(Binary::Xor, rest, b), zero);
    const Use rounded_up = use(apply(Binary::And, is_inexact, signs_differ));
    if (operation == Binary::Rem)
      return apply(Binary::Add, rest, select(rounded_up, use(b), use(zero)));
    const Value quotient = apply(Binary::Div, a, b);
    return apply(Binary::Sub, quotient, select(rounded_up, use(one), use(zero)));
  };
}

Value whole_power(const Value& base, u64 exponent) {
  if (exponent <= 1)
    return exponent == 1 ? snapshot(use(base)) : cast_to(base.type, Value::constant(Type::U32, 1));
  const Value half = whole_power(apply(Binary::Mul, base, base), exponent / 2);
  return exponent % 2 == 0 ? half : apply(Binary::Mul, half, base);
}

std::optional<f64> real_in(nb::handle object) {
  const std::optional<Number> number = number_in(object);
  if (!number) return std::nullopt;
  return std::bit_cast<f64>(cast_to(Type::F64, Value::constant(number->type, number->bits)).bits);
}

Value power(nb::handle a, nb::handle b) {
  constexpr f64 kLargest = 1 << 30;
  const std::optional<f64> base = real_in(a);
  const std::optional<f64> exponent = real_in(b);
  if (exponent && *exponent == std::trunc(*exponent) && std::abs(*exponent) < kLargest) {
    const Value own = operands_of("**", *exponent < 0 ? Takes::Floats : Takes::Numbers, {a, b})[0];
    const Value whole = whole_power(own, static_cast<u64>(std::abs(*exponent)));
    return *exponent < 0 ? apply(Binary::Div, whole_power(own, 0), whole) : whole;
  }
  if (exponent == 0.5)
    return detail::apply(Unary::Sqrt, use(operands_of("**", Takes::Floats, {a})[0]));
  if (!exponent && !(base > 0)) {
    fail(
        "** takes a number as its exponent, or a positive one as its base; write "
        "dsl.exp2(dsl.log2(a) * b)");
  }
  if (base && !is_float(value_in(a).type) && !is_float(value_in(b).type))
    fail("** does not raise an integer to a traced integer; write 1 << n, or 2.0 ** dsl.f32(n)");
  const Val<f32> log = base ? constant<f32>(static_cast<f32>(std::log2(*base)))
                            : log2_approx(Val<f32>(value_in(a, Type::F32)));
  return exp2_approx(log * Val<f32>(value_in(b, Type::F32))).untyped();
}

void bind_comparison(nb::class_<Traced>& values, const char* name, const Operator& function) {
  values.def(
      fmt::format("__{}__", name).c_str(),
      [=](nb::handle self, nb::handle other) { return to_python(function(self, other)); },
      "other"_a.none());
}

/// `a + b`, `1 + b` and `a += b`. The last assigns to a variable, and is `a = a + b` for any other.
void bind_arithmetic(nb::class_<Traced>& values, const char* name, const Operator& function) {
  bind_comparison(values, name, function);
  bind_comparison(values, fmt::format("r{}", name).c_str(),
                  [=](nb::handle self, nb::handle other) { return function(other, self); });
  const auto update = [=](nb::handle self, nb::handle other) {
    nb::object result = to_python(function(self, other));
    if (value_in(self).kind != Value::Kind::Variable) return result;
    assign_to(self, result);
    return nb::borrow(self);
  };
  values.def(fmt::format("__i{}__", name).c_str(), update, "other"_a.none());
}

void bind_unary(nb::class_<Traced>& values, const char* method, const char* sign, Unary operation,
                Takes takes) {
  values.def(method, [=](nb::handle self) {
    const Use own = use(operands_of(sign, takes, {self})[0]);
    const bool is_natural = is_integer(own.value.type) && !is_signed(own.value.type);
    return to_python(operation == Unary::Abs && is_natural ? snapshot(own)
                                                           : detail::apply(operation, own));
  });
}

}  // namespace

void bind_operators(nb::class_<Traced>& values) {
  bind_arithmetic(values, "add", plain("+", Binary::Add, Takes::Numbers));
  bind_arithmetic(values, "sub", plain("-", Binary::Sub, Takes::Numbers));
  bind_arithmetic(values, "mul", plain("*", Binary::Mul, Takes::Numbers));
  bind_arithmetic(values, "truediv", plain("/", Binary::Div, Takes::Floats));
  bind_arithmetic(values, "floordiv", flooring("//", Binary::Div));
  bind_arithmetic(values, "mod", flooring("%", Binary::Rem));
  bind_arithmetic(values, "pow", power);
  bind_arithmetic(values, "and", plain("&", Binary::And, Takes::Bits));
  bind_arithmetic(values, "or", plain("|", Binary::Or, Takes::Bits));
  bind_arithmetic(values, "xor", plain("^", Binary::Xor, Takes::Bits));
  bind_arithmetic(values, "lshift", shift("<<", Binary::Shl));
  bind_arithmetic(values, "rshift", shift(">>", Binary::Shr));
  bind_comparison(values, "eq", equality("==", Binary::Eq));
  bind_comparison(values, "ne", equality("!=", Binary::Ne));
  bind_comparison(values, "lt", plain("<", Binary::Lt, Takes::Numbers));
  bind_comparison(values, "le", plain("<=", Binary::Le, Takes::Numbers));
  bind_comparison(values, "gt", plain(">", Binary::Gt, Takes::Numbers));
  bind_comparison(values, "ge", plain(">=", Binary::Ge, Takes::Numbers));
  bind_unary(values, "__neg__", "-", Unary::Negate, Takes::Numbers);
  bind_unary(values, "__abs__", "abs", Unary::Abs, Takes::Numbers);
  bind_unary(values, "__invert__", "~", Unary::Not, Takes::Bits);
}

}  // namespace ptxgen::python
