// What the parts of the module `ptxgen._core` share. python/ptxgen/_core.pyi has its signatures.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <ptxgen/ops/tensor.hpp>
#include <string_view>

#include "gil.hpp"

namespace ptxgen::python {

namespace nb = nanobind;
using namespace nb::literals;

void translate_errors();
void bind_devices(nb::module_& module);
void bind_tensors(nb::module_& module);
void bind_weights(nb::module_& module);
void bind_graphs(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_training(nb::module_& module);
void bind_ptx(nb::module_& module);
void bind_trace(nb::module_& module);
void bind_launcher(nb::module_& module);
/// Fills `ptxgen.dsl`, whose signatures are in python/ptxgen/dsl.pyi.
void bind_dsl(nb::module_ module);
/// Whether a number, a traced value or a part may be used now. Nothing for any other object.
std::optional<bool> is_usable(nb::handle object);

/// The device with that Device::id() and no options, which is opened on first use.
const Device& plain_device(int id);
/// The `ptxgen.Device` that a name stands for now.
nb::object as_device(nb::handle name);

/// Has the graph that this thread is capturing keep an object alive. False if there is none.
bool keep_for_graph(nb::handle object);

/// Throws ArgumentError for a name that is not one of Target::all().
Target target_named(std::string_view name);
/// One to three whole numbers.
Dim3 extent_of(std::string_view name, nb::handle value);

inline void* pointer_to(u64 address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

/// A `ptxgen.Finding`. Code that was traced from Python is shown as that.
nb::object to_python(Finding finding);
nb::list to_python(const Report& report);
nb::tuple to_python(const Shape& shape);
/// Takes any bytes, since messages quote the user's PTX.
nb::str to_python(std::string_view text);

}  // namespace ptxgen::python
