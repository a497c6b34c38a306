// One run of a user's function, and the objects that are good only during it.
#pragma once

#include <fmt/format.h>

#include <unordered_map>

#include "dsl/emitter.hpp"
#include "sources.hpp"

namespace ptxgen::python {

/// Throws BuildError for the line that is running.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw BuildError(current_site(), fmt::format(format, std::forward<Args>(args)...));
}

/// Such as "a list", for a message.
std::string kind_of(nb::handle object);

/// While one lives, its thread's instructions belong to the Python line that is running.
///
/// A *part* is a Python object that points into the builder or into another part, such as a tile or
/// a pipeline. Python may keep one for ever, so the tracing empties all of its own when it ends.
class Tracing {
 public:
  /// Whether values of different types meet as in PyTorch, or are an error.
  enum class Mixing : std::uint8_t { Refused, Promoted };

  Tracing(detail::Emitter& emitter, Mixing mixing);
  ~Tracing();
  Tracing(const Tracing&) = delete;
  Tracing& operator=(const Tracing&) = delete;

  /// Of this thread's innermost, and 0 for none. No two have the same.
  static u64 current_id();
  static bool promotes();

  /// Hooks compute in f32 anyway, so only a cast shows that a function wants that as its result.
  static void note_cast(Type type);
  bool has_cast_to_f32() const { return has_cast_to_f32_; }

  static void add_part_type(nb::handle type);
  static bool is_part(nb::handle object);
  // These two ignore what is no part.
  static nb::object adopt(nb::object object);
  static void require_own(nb::handle object);

 private:
  detail::Emitter* emitter_;
  detail::Emitter::Locator outer_locator_;
  Tracing* outer_;
  u64 id_;
  Mixing mixing_;
  bool has_cast_to_f32_ = false;
  std::unordered_map<PyObject*, nb::object> parts_;
};

/// Throws the error for something that another tracing made.
[[noreturn]] void fail_as_stale(nb::handle object);

/// For every function that takes or gives a part.
template <bool IsConstructor = false>
struct WithParts {
  static void precall(PyObject** args, std::size_t count, nb::detail::cleanup_list* /*cleanup*/) {
    for (PyObject* arg : std::span(args, count).subspan(IsConstructor ? 1 : 0))
      Tracing::require_own(arg);
  }
  static void postcall(PyObject** args, std::size_t /*count*/, nb::handle result) {
    if (IsConstructor) nb::inst_mark_ready(args[0]);
    if (result.is_valid()) Tracing::adopt(nb::borrow(IsConstructor ? args[0] : result));
  }
};

template <class Function, class... Extra>
void define(nb::module_& module, const char* name, Function function, const Extra&... extra) {
  module.def(name, std::move(function), extra..., nb::call_policy<WithParts<>>());
}

/// The class of a part.
template <class T, class... Base>
class PartClass {
 public:
  template <class... Extra>
  PartClass(nb::handle scope, const char* name, const Extra&... extra)
      : class_(scope, name, extra...) {
    Tracing::add_part_type(class_);
  }

  /// `make` is a lambda that returns a T.
  template <class Make, class... Extra>
  PartClass& init(Make make, const Extra&... extra) {
    class_.def("__init__", in_place(make, &Make::operator()), extra...,
               nb::call_policy<WithParts<true>>());
    return *this;
  }
  template <class Function, class... Extra>
  PartClass& def(const char* name, Function function, const Extra&... extra) {
    class_.def(name, std::move(function), extra..., nb::call_policy<WithParts<>>());
    return *this;
  }
  /// A property, whose value is copied.
  template <class Function>
  PartClass& get(const char* name, Function function) {
    class_.def_prop_ro(name, std::move(function), nb::rv_policy::copy,
                       nb::call_policy<WithParts<>>());
    return *this;
  }

 private:
  template <class Make, class... Args>
  static auto in_place(Make make, T (Make::* /*signature*/)(Args...) const) {
    return [make](T* self, Args... args) { new (self) T(make(std::forward<Args>(args)...)); };
  }

  nb::class_<T, Base...> class_;
};

/// A part that came within a list.
template <class T>
T& part_in(nb::handle object) {
  Tracing::require_own(object);
  if (!nb::isinstance<T>(object))
    fail("this must be a {}, not {}", nb::type_name(nb::type<T>()).c_str(), kind_of(object));
  return nb::cast<T&>(object);
}

/// A part for an argument of a user's function.
template <class T>
nb::object as_part(T part) {
  return Tracing::adopt(nb::cast(std::move(part)));
}

}  // namespace ptxgen::python
