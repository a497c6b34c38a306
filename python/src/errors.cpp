// Raises each of the library's exceptions as its namesake in python/ptxgen/_errors.py.
#include <initializer_list>
#include <utility>

#include "bindings.hpp"

namespace ptxgen::python {
namespace {

void set_error(const char* name, const Error& error,
               std::initializer_list<std::pair<const char*, nb::object>> attributes = {}) {
  const nb::object type = nb::module_::import_("ptxgen._errors").attr(name);
  const nb::object exception = type(to_python(error.what()));
  for (const auto& [attribute, value] : attributes) exception.attr(attribute) = value;
  PyErr_SetObject(type.ptr(), exception.ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const ShapeError& error) {
    set_error("ShapeError", error);
  } catch (const ArgumentError& error) {
    set_error("ArgumentError", error);
  } catch (const ParseError& error) {
    set_error("ParseError", error,
              {{"line", nb::int_(error.line())}, {"column", nb::int_(error.column())}});
  } catch (const NoDevice& error) {
    set_error("NoDevice", error);
  } catch (const OutOfMemory& error) {
    set_error("OutOfMemory", error);
  } catch (const JitError& error) {
    set_error("JitError", error, {{"log", to_python(error.log())}});
  } catch (const Unsupported& error) {
    set_error("Unsupported", error);
  } catch (const KernelFault& error) {
    const std::optional<Finding>& finding = error.finding();
    set_error("KernelFault", error, {{"finding", finding ? to_python(*finding) : nb::none()}});
  } catch (const DriverError& error) {
    set_error("DriverError", error, {{"code", nb::int_(error.code())}});
  } catch (const Error& error) {
    set_error("Error", error);
  }
}

}  // namespace

void translate_errors() { nb::register_exception_translator(translate); }

}  // namespace ptxgen::python
