// Python's objects as the builder's values. C++ checks types as it compiles; here they are checked
// as a function is traced.
#pragma once

#include <ptxgen/dsl.hpp>

#include "dsl/tracing.hpp"

namespace ptxgen::python {

using detail::Use;
using detail::Value;

/// `dsl.Value`. Each type has a subclass, such as `dsl.f32`.
struct Traced {
  Value value;
  u64 tracing = 0;  ///< 0 for a constant, which is good anywhere
};

void bind_values(nb::module_& module);
void bind_operators(nb::class_<Traced>& values);
void bind_math(nb::module_& module);

nb::object to_python(const Value& value);
nb::list to_python(const std::vector<Value>& values);
/// Its class.
nb::object to_python(Type type);
/// The inverse of that.
Type type_in(nb::handle object);

/// A Python or NumPy number, as a Pred, an S64, a U64 or an F64.
std::optional<Number> number_in(nb::handle object);
bool is_traced(nb::handle object);
/// A traced value, or a number as a Pred, an S32, an S64, a U64 or an F32.
Value value_in(nb::handle object);
/// A traced value of that type, or a number that fits it.
Value value_in(nb::handle object, Type type);
/// The operands of one operation, brought to one type. `what` names the operation.
std::vector<Value> unified(std::string_view what, std::initializer_list<nb::handle> operands);

/// What an operation takes.
enum class Takes : std::uint8_t { Numbers, Integers, Floats, Bits };
/// The same, for a type that has the operation.
std::vector<Value> operands_of(std::string_view what, Takes takes,
                               std::initializer_list<nb::handle> operands);

/// Gives a variable a new value. Throws for what is no variable.
void assign_to(nb::handle variable, nb::handle source);

/// The emitter knows the line.
inline Use use(const Value& value) { return {value, {}}; }
inline Value cast_to(Type type, const Value& value) { return detail::convert(type, use(value)); }

}  // namespace ptxgen::python
