#include "bindings.hpp"

namespace ptxgen::python {

nb::str to_python(std::string_view text) {
  PyObject* decoded =
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace");
  if (decoded == nullptr) nb::raise_python_error();
  return nb::steal<nb::str>(decoded);
}

nb::tuple to_python(const Shape& shape) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(static_cast<Py_ssize_t>(shape.size())));
  if (!tuple.is_valid()) nb::raise_python_error();
  Py_ssize_t axis = 0;
  for (const s64 size : shape) PyTuple_SetItem(tuple.ptr(), axis++, nb::int_(size).release().ptr());
  return tuple;
}

}  // namespace ptxgen::python

NB_MODULE(_core, module) {
  using namespace ptxgen::python;
  // What is cached is never destroyed: by then the driver may be gone.
  nb::set_leak_warnings(false);
  module.attr("__version__") = PTXGEN_VERSION;
  translate_errors();
  bind_devices(module);
  bind_tensors(module);
  bind_weights(module);
  bind_graphs(module);
  bind_ops(module);
  bind_training(module);
  bind_ptx(module);
  bind_trace(module);
  bind_launcher(module);
  module.def("_bind_dsl", bind_dsl, "module"_a);
  module.def("_is_usable", is_usable, "value"_a.none());
}
