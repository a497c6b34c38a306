// Raises each of the library's exceptions as its namesake in python/ptxgen/_errors.py.
#include <initializer_list>
#include <utility>

#include "sources.hpp"

namespace ptxgen::python {
namespace {

void set_error(const nb::object& exception) {
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
}

void set_error(const char* name, const Error& error,
               std::initializer_list<std::pair<const char*, nb::object>> attributes = {}) {
  const nb::object type = nb::module_::import_("ptxgen._errors").attr(name);
  const nb::object exception = type(to_python(error.what()));
  for (const auto& [attribute, value] : attributes) exception.attr(attribute) = value;
  set_error(exception);
}

/// The library may have blamed a line of its own, in which case the call of it is at fault.
void set_build_error(const BuildError& error) {
  const Site given = error.site();
  const Site site = given.file != nullptr && is_python_file(given.file) ? given : current_site();
  set_error(nb::module_::import_("ptxgen._sources")
                .attr("error_at")(nb::bytes(site.file != nullptr ? site.file : ""), site.line,
                                  to_python(error.reason())));
}

void set_fault(const KernelFault& fault) {
  if (!fault.finding()) return set_error("KernelFault", fault);
  const nb::object finding = to_python(*fault.finding());
  set_error("KernelFault", Error(nb::str(finding).c_str()), {{"finding", finding}});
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
    set_fault(error);
  } catch (const BuildError& error) {
    set_build_error(error);
  } catch (const DriverError& error) {
    set_error("DriverError", error, {{"code", nb::int_(error.code())}});
  } catch (const Error& error) {
    set_error("Error", error);
  }
}

}  // namespace

void translate_errors() { nb::register_exception_translator(translate); }

}  // namespace ptxgen::python
