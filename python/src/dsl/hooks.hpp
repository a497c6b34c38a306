// Python functions as the ops' hooks, and as the function of `map`.
#pragma once

#include <ptxgen/tile/hook.hpp>

#include "bindings.hpp"

namespace ptxgen::python {

/// A user's function, for as long as one call of an op lasts. It takes the GIL for itself.
struct PythonHook {
  std::string_view name;
  nb::handle function;
  /// Of the tensors that the user gave. The op may have added others.
  std::vector<Type> inputs;

  /// Traces the function of those values and then of the inputs.
  detail::Value operator()(Type result, const std::vector<detail::Value>& values,
                           const HookTensors& tensors) const;
};

/// A hook traps only at an index outside one of its inputs, which the fault then says.
/// Call it only in the handler of that fault.
[[noreturn]] void rethrow_from_hook(const KernelFault& fault);

/// `ptxgen.map`.
nb::object map(nb::handle function, const nb::args& arrays, nb::handle out, nb::handle device);

}  // namespace ptxgen::python
