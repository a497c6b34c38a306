// What Python has in place of the builder and its pointers, whose C++ types are templates.
#pragma once

#include "dsl/blocks.hpp"
#include "dsl/casters.hpp"
#include "dsl/formula.hpp"

namespace ptxgen::python {

/// `dsl.Buffer`: elements from an address, in global or shared memory.
struct TypedPointer {
  detail::Pointer pointer;
  Type element;
  /// Of a shared array, as it was declared.
  std::vector<int> shape{};

  template <Space S, class T>
  static TypedPointer to(const Ptr<S, T>& place, Type element) {
    return {place.untyped(), element};
  }
  template <Space S>
  Ptr<S, std::byte> in() const {
    if (pointer.space != S)
      fail("this must be in {} memory", S == Space::Shared ? "shared" : "global");
    return Ptr<S, std::byte>(pointer);
  }
};

/// `dsl.Builder`, the `k` of a kernel.
class PythonBuilder : public Builder {
 public:
  using Builder::Builder;

  /// The if_() that ended last, for an else_().
  std::optional<detail::Branch> last_branch;
  /// The lines of the blocks that no `with` has entered yet.
  std::vector<Site> unentered;
  /// Set by a Split.
  std::function<Split::Needs(const Call&)> needs_of_split;
};

/// The indices of `a[i]` or `a[i, j]`.
inline nb::tuple indices_in(nb::handle subscript) {
  return nb::isinstance<nb::tuple>(subscript) ? nb::borrow<nb::tuple>(subscript)
                                              : nb::make_tuple(subscript);
}

/// A `Watch` of python/ptxgen/_blocks.py, whose `check` is to be called once the block has ended.
inline nb::object watch(bool is_loop, nb::handle body = nb::none()) {
  return nb::module_::import_("ptxgen._blocks").attr("Watch")(is_loop, body);
}

/// Runs `emit`, which calls some functions in a loop or a branch.
template <class Emit>
void watching(bool is_loop, const nb::tuple& functions, const Emit& emit) {
  const nb::object own = watch(is_loop, functions);
  emit();
  own.attr("check")();
}

/// An integer of any type.
Value index_in(nb::handle object);

/// A name that a message will give for something, with the line that is running.
inline detail::Text named(std::string_view name) { return {name, current_site()}; }

void bind_builder(nb::module_& module);
void bind_memory(nb::module_& module);
void bind_tiles(nb::module_& module);
void bind_register_tiles(nb::module_& module);
void bind_hopper(nb::module_& module);
void bind_hook_inputs(nb::module_& module);

}  // namespace ptxgen::python
