// Lets nanobind call the DSL's own functions, whose parameters are Val, Arg, Type and the like.
//
// Each of these casters takes any object, and converts it only at the call. A mistake then gets an
// error of ours, and not nanobind's list of signatures.
#pragma once

#include <fmt/ranges.h>

#include <algorithm>
#include <ptxgen/kernels/activation.hpp>

#include "dsl/values.hpp"

namespace ptxgen::python {

/// Each has `read`, and if functions return the type, `write`.
template <class T>
struct Conversion;

/// The items of a list or a tuple.
inline nb::tuple items_in(nb::handle object) {
  if (!nb::isinstance<nb::tuple>(object) && !nb::isinstance<nb::list>(object))
    fail("this must be a list or a tuple, not {}", kind_of(object));
  return nb::tuple(object);
}

template <class T>
T read(nb::handle object) {
  return Conversion<T>::read(object);
}

template <Scalar T>
struct Conversion<Arg<T>> {
  static Arg<T> read(nb::handle object) { return {Val<T>(value_in(object, type_of<T>())), {}}; }
};

template <Scalar T>
struct Conversion<Val<T>> {
  static Val<T> read(nb::handle object) { return Val<T>(python::read<Arg<T>>(object)); }
  static nb::object write(const Val<T>& val) { return to_python(val.untyped()); }
};

template <Scalar T>
struct Conversion<Vals<T>> {
  static Vals<T> read(nb::handle object) {
    Vals<T> vals;
    for (const nb::handle item : items_in(object)) vals.push_back(python::read<Val<T>>(item));
    return vals;
  }
  static nb::object write(const Vals<T>& vals) { return to_python(detail::untyped(vals)); }
};

template <>
struct Conversion<Type> {
  static Type read(nb::handle object) { return type_in(object); }
  static nb::object write(Type type) { return to_python(type); }
};

/// An `int` that must be known as the kernel is traced.
struct Known {
  int number;
  operator int() const { return number; }
};

template <>
struct Conversion<Known> {
  static Known read(nb::handle object) {
    if (is_traced(object))
      fail("this must be a compile-time constant; annotate its parameter as `int`");
    const std::optional<Number> number = number_in(object);
    if (!number || !is_integer(number->type)) fail("this must be an int, not {}", kind_of(object));
    return {static_cast<int>(value_in(object, Type::S32).bits)};
  }
};

template <>
struct Conversion<Extent> {
  static Extent read(nb::handle object) {
    const nb::tuple sizes = items_in(object);
    if (sizes.size() != 2) fail("this must be (rows, cols), and has {} sizes", sizes.size());
    return {python::read<Known>(sizes[0]), python::read<Known>(sizes[1])};
  }
  static nb::object write(Extent extent) { return nb::make_tuple(extent.rows, extent.cols); }
};

/// What Python calls the values of an enum, in their order.
template <class Enum>
constexpr std::nullptr_t kNames = nullptr;
template <>
inline constexpr std::array kNames<Layout>{"row-major", "column-major"};
template <>
inline constexpr std::array kNames<Reduce>{"sum", "min", "max"};
template <>
inline constexpr std::array kNames<Shuffle>{"index", "xor", "up", "down"};
template <>
inline constexpr std::array kNames<Atomic>{"add", "min", "max", "and", "or", "xor", "exchange"};
template <>
inline constexpr std::array kNames<Fragment::Side>{"a", "b"};
template <>
inline constexpr std::array kNames<MappedMatrices::Eviction>{"first", "last"};
template <>
inline constexpr std::array kNames<kernels::Activation>{"none", "relu", "gelu", "gelu-erf", "silu"};

template <class Enum>
requires(kNames<Enum>.size() > 0) struct Conversion<Enum> {
  static Enum read(nb::handle object) {
    const auto& names = kNames<Enum>;
    std::string_view name;
    const auto* found =
        nb::try_cast(object, name) ? std::find(names.begin(), names.end(), name) : names.end();
    if (found == names.end())
      fail("this must be one of '{}', not {}", fmt::join(names, "', '"), nb::repr(object).c_str());
    return static_cast<Enum>(found - names.begin());
  }
  static nb::object write(Enum value) {
    return nb::str(kNames<Enum>.at(static_cast<std::size_t>(value)));
  }
};

template <class T>
class Caster {
 public:
  using Value = T;
  template <class>
  using Cast = T;
  static constexpr auto Name =
      nb::detail::const_name("object");  // NOLINT(readability-identifier-naming)

  bool from_python(nb::handle object, u32 /*flags*/,
                   nb::detail::cleanup_list* /*cleanup*/) noexcept {
    object_ = object;
    return true;
  }
  template <class>
  static constexpr bool can_cast() {
    return true;
  }
  explicit operator T() const { return read<T>(object_); }
  static nb::handle from_cpp(const T& value, nb::rv_policy /*policy*/,
                             nb::detail::cleanup_list* /*cleanup*/) {
    return Conversion<T>::write(value).release();
  }

 private:
  nb::handle object_;
};

}  // namespace ptxgen::python

namespace nanobind::detail {

template <ptxgen::Scalar T>
struct type_caster<ptxgen::Arg<T>> : ptxgen::python::Caster<ptxgen::Arg<T>> {};
template <ptxgen::Scalar T>
struct type_caster<ptxgen::Val<T>> : ptxgen::python::Caster<ptxgen::Val<T>> {};
template <ptxgen::Scalar T>
struct type_caster<ptxgen::Vals<T>> : ptxgen::python::Caster<ptxgen::Vals<T>> {};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PTXGEN_CASTER(T) \
  template <>            \
  struct type_caster<ptxgen::T> : ptxgen::python::Caster<ptxgen::T> {}
PTXGEN_CASTER(Type);
PTXGEN_CASTER(python::Known);
PTXGEN_CASTER(Extent);
PTXGEN_CASTER(Layout);
PTXGEN_CASTER(Reduce);
PTXGEN_CASTER(Shuffle);
PTXGEN_CASTER(Atomic);
PTXGEN_CASTER(Fragment::Side);
PTXGEN_CASTER(MappedMatrices::Eviction);
PTXGEN_CASTER(kernels::Activation);
#undef PTXGEN_CASTER
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace nanobind::detail
