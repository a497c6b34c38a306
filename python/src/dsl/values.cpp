#include "dsl/values.hpp"

#include <algorithm>

#include "launch/describe.hpp"

namespace ptxgen::python {
namespace {

template <Type>
struct Typed : Traced {};

/// By Type. They are never freed.
std::array<nb::handle, static_cast<std::size_t>(Type::E5M2) + 1> classes;

nb::handle& class_of(Type type) { return classes.at(static_cast<std::size_t>(type)); }

Traced traced(const Value& value) {
  return {value, value.is_constant() ? 0 : Tracing::current_id()};
}

Value constant_of(const Number& number, Type type) {
  const Value written = Value::constant(number.type, number.bits);
  if (is_float(type))
    return cast_to(type, Value::constant(Type::F64, cast_to(Type::F64, written).bits));
  if (number.type == Type::Pred) return cast_to(type, written);
  if (type == Type::Pred) fail("this must be a condition, such as a comparison, and not a number");
  if (number.type == Type::F64) {
    fail("the float {} meets {} here; convert the {} with dsl.f32(...), or write an integer",
         std::bit_cast<f64>(number.bits), name_of(type), name_of(type));
  }
  if (number.type == Type::S64 && static_cast<s64>(number.bits) < 0 && !is_signed(type)) {
    fail(
        "{} does not fit {}, which has no sign; subtract instead, or convert with dsl.s32(...). "
        "An index does not count from the end",
        static_cast<s64>(number.bits), name_of(type));
  }
  return detail::literal(type, number.type, number.bits, {});
}

Type usual_type(const Number& number) {
  if (number.type == Type::F64) return Type::F32;
  return number.type != Type::Pred && number.converted_to(Type::S32) ? Type::S32 : number.type;
}

/// The type that computes for one that may be only for storage.
Type widened(Type type) {
  if (is_float(type)) return type == Type::F64 ? type : Type::F32;
  return type == Type::Pred || size_of(type) >= 4 ? type : Type::S32;
}

/// PyTorch's rule, among the types that compute.
Type promoted(Type a, Type b) {
  a = widened(a);
  b = widened(b);
  if (a == b || b == Type::Pred) return a;
  if (a == Type::Pred) return b;
  if (is_float(a) || is_float(b) || is_signed(a) == is_signed(b)) return std::max(a, b);
  if (Tracing::promotes() && std::min(a, b) == Type::U64)
    fail("no type holds both u64 and {}; convert one with dsl.s64(...)", name_of(std::max(a, b)));
  return Type::S64;
}

/// That of the traced operands, which a number follows where it can.
Type common_type(std::string_view what, std::initializer_list<nb::handle> operands) {
  std::optional<Type> of_values;
  std::optional<Type> of_numbers;
  for (const nb::handle operand : operands) {
    const Type type = value_in(operand).type;
    std::optional<Type>& so_far = is_traced(operand) ? of_values : of_numbers;
    if (Tracing::promotes() || !is_traced(operand)) {
      so_far = promoted(so_far.value_or(type), type);
    } else if (const Type other = so_far.value_or(type); other != type) {
      fail("{} has {} and {}, and types do not mix; convert one with dsl.{}(...)", what,
           name_of(other), name_of(type),
           name_of(promoted(other, type) == Type::S64 ? std::max(other, type)
                                                      : promoted(other, type)));
    } else {
      so_far = type;
    }
  }
  if (!of_values) return of_numbers.value();
  const bool is_outranked =
      of_numbers && !is_float(*of_values) && (*of_values == Type::Pred || *of_numbers != Type::S32);
  return Tracing::promotes() && is_outranked ? promoted(*of_values, *of_numbers) : *of_values;
}

/// `dsl.f32(x)`.
template <Type T>
void bind_type(nb::module_& module) {
  const auto convert = [](Typed<T>* self, nb::handle x) {
    const std::optional<Number> number = number_in(x);
    const Value value = !number ? cast_to(T, value_in(x))
                        : is_integer(T) && is_integer(number->type)
                            ? constant_of(*number, T)
                            : cast_to(T, Value::constant(number->type, number->bits));
    if (!number) Tracing::note_cast(T);
    new (self) Typed<T>{traced(value)};
  };
  class_of(T) =
      nb::class_<Typed<T>, Traced>(module, std::string(name_of(T)).c_str(), nb::is_final())
          .def("__init__", convert, "x"_a)
          .release();
}

template <Type... Types>
void bind_types(nb::module_& module) {
  (bind_type<Types>(module), ...);
}

/// The ways in which Python asks for what only a running kernel knows.
void refuse_host_uses(nb::class_<Traced>& values) {
  const auto refuse = [&](const char* method, const char* as, const char* remedy) {
    values.def(method, [=](nb::handle /*self*/, const nb::args&, const nb::kwargs&) {
      fail("this value is known only when the kernel runs, so it cannot be {}; {}", as, remedy);
    });
  };
  refuse("__bool__", "a Python bool",
         "for `if` write `with k.if_(condition):` or dsl.where(condition, a, b); for `and`, `or` "
         "and `not`, write &, | and ~ with each comparison in parentheses; for `while`, `assert`, "
         "min and max, write k.while_, k.assert_, dsl.min and dsl.max");
  for (const char* method : {"__index__", "__int__"}) {
    refuse(method, "a Python int",
           "for `range`, write `with k.for_(begin, end) as i:`; to convert it, write dsl.s32(x); "
           "and for a size or a list's index, take a compile-time constant");
  }
  refuse("__float__", "a Python float",
         "write dsl.f32(x) to convert it, and dsl.exp(x) and the like in place of math's");
  for (const char* method : {"__array__", "__len__"}) {
    refuse(method, "given to NumPy or PyTorch",
           "write dsl.exp(x) and the like, and pass arrays as arguments, or as a hook's inputs");
  }
  refuse("__hash__", "a key, or looked for in a set", "compare it, and choose with dsl.where");
  refuse("__getitem__", "indexed",
         "annotate an array's parameter as dsl.Buffer[...] or dsl.View[...]");
  // NumPy's scalars then leave their arithmetic with a value to us.
  values.attr("__array_priority__") = 1000;
}

}  // namespace

nb::object to_python(const Value& value) {
  nb::object object = nb::inst_alloc(class_of(value.type));
  new (nb::inst_ptr<Traced>(object)) Traced(traced(value));
  nb::inst_mark_ready(object);
  return object;
}

nb::list to_python(const std::vector<Value>& values) {
  nb::list list;
  for (const Value& value : values) list.append(to_python(value));
  return list;
}

nb::object to_python(Type type) { return nb::borrow(class_of(type)); }

Type type_in(nb::handle object) {
  const auto* found = std::find_if(classes.begin(), classes.end(),
                                   [&](nb::handle each) { return each.is(object); });
  if (found == classes.end()) fail("this must be a type such as dsl.f32, not {}", kind_of(object));
  return static_cast<Type>(found - classes.begin());
}

std::optional<Number> number_in(nb::handle object) {
  if (PyFloat_Check(object.ptr()))
    return Number{Type::F64, bits_of(PyFloat_AsDouble(object.ptr()))};
  if (PyBool_Check(object.ptr())) return Number{Type::Pred, bits_of(object.ptr() == Py_True)};
  if (PyLong_Check(object.ptr())) {
    if (s64 integer = 0; nb::try_cast(object, integer)) return Number{Type::S64, bits_of(integer)};
    if (u64 natural = 0; nb::try_cast(object, natural)) return Number{Type::U64, natural};
    return Number{Type::F64, bits_of(nb::cast<f64>(nb::float_(object)))};
  }
  if (nb::inst_check(object) ||
      !nb::isinstance(object, nb::module_::import_("numpy").attr("generic")))
    return std::nullopt;
  const nb::object item = object.attr("item")();
  return item.type().is(object.type()) ? std::nullopt : number_in(item);
}

bool is_traced(nb::handle object) { return nb::isinstance<Traced>(object); }

std::optional<bool> is_usable(nb::handle object) {
  if (Tracing::is_part(object)) return nb::inst_ready(object);
  if (!is_traced(object))
    return PyFloat_Check(object.ptr()) || PyLong_Check(object.ptr()) ? std::optional(true)
                                                                     : std::nullopt;
  const auto& [value, tracing] = nb::cast<const Traced&>(object);
  return tracing == 0 || (tracing == Tracing::current_id() && value.emitter->is_open(value.block));
}

Value value_in(nb::handle object) {
  if (is_traced(object)) {
    const Traced& own = nb::cast<const Traced&>(object);
    if (own.tracing != 0 && own.tracing != Tracing::current_id()) fail_as_stale(object);
    return own.value;
  }
  if (const std::optional<Number> number = number_in(object))
    return constant_of(*number, usual_type(*number));
  if (nb::hasattr(object, "__dlpack__"))
    fail("{} is the host's; pass it as an argument, or as one of a hook's inputs", kind_of(object));
  fail("this must be one value or number, not {}{}", kind_of(object),
       nb::hasattr(object, "__getitem__") ? "; index it for an element" : "");
}

Value value_in(nb::handle object, Type type) {
  if (const std::optional<Number> number = number_in(object)) return constant_of(*number, type);
  const Value value = value_in(object);
  if (value.type == type) return value;
  if (type == Type::Pred)
    fail("this must be a condition, not {}; compare it, as in `x != 0`", name_of(value.type));
  if (Tracing::promotes() && promoted(value.type, type) == type) return cast_to(type, value);
  fail("this must be {0}, not {1}; convert it with dsl.{0}(...)", name_of(type),
       name_of(value.type));
}

std::vector<Value> unified(std::string_view what, std::initializer_list<nb::handle> operands) {
  const Type type = common_type(what, operands);
  std::vector<Value> values;
  values.reserve(operands.size());
  for (const nb::handle operand : operands) values.push_back(value_in(operand, type));
  return values;
}

std::vector<Value> operands_of(std::string_view what, Takes takes,
                               std::initializer_list<nb::handle> operands) {
  std::vector<Value> values = unified(what, operands);
  const Type given = values.front().type;
  const bool has_values = std::any_of(operands.begin(), operands.end(), is_traced);
  Type wanted = size_of(given) == 2 && is_integer(given) ? given : widened(given);
  if (takes != Takes::Bits && given == Type::Pred) wanted = Type::S32;
  if (takes == Takes::Floats && !is_float(wanted)) wanted = Type::F32;
  if ((takes == Takes::Integers || takes == Takes::Bits) && is_float(wanted)) {
    fail("{} takes integers{}, not {}", what,
         takes == Takes::Bits ? ", or comparisons in parentheses" : "", name_of(given));
  }
  if (wanted == given) return values;
  if (has_values && !Tracing::promotes()) {
    fail("{} does not take {}; {}convert it with dsl.{}(...)", what, name_of(given),
         what == "/" && is_integer(given) ? "write // to divide integers, or " : "",
         name_of(wanted));
  }
  for (Value& value : values) value = cast_to(wanted, value);
  return values;
}

void assign_to(nb::handle variable, nb::handle source) {
  const Value to = value_in(variable);
  if (to.kind != Value::Kind::Variable)
    fail("this value cannot change; make a variable of it with k.var(...)");
  nb::module_::import_("ptxgen._blocks").attr("check_aliases")(variable);
  detail::assign(to, use(value_in(source, to.type)));
}

void bind_values(nb::module_& module) {
  nb::class_<Traced> values(module, "Value");
  values.def_prop_ro("dtype", [](const Traced& self) { return to_python(self.value.type); })
      .def(
          "assign", [](nb::handle self, nb::handle x) { assign_to(self, x); }, "x"_a)
      .def("__repr__", [](const Traced& self) {
        const Value& value = self.value;
        if (!value.is_constant())
          return fmt::format("<{}; k.printf shows it>", name_of(value.type));
        return fmt::format("<{}>", describe(Number{value.type, value.bits}));
      });
  refuse_host_uses(values);
  bind_operators(values);
  using enum Type;
  bind_types<Pred, U8, U16, U32, U64, S8, S16, S32, S64, F16, BF16, F32, F64, E4M3, E5M2>(module);
}

}  // namespace ptxgen::python
