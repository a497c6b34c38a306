// The ops' Python functions.
#include <ptxgen/ops/tuning.hpp>

#include "op_functions.hpp"

namespace ptxgen::python {
namespace {

/// An untyped tensor as it can go to `out`: bools are numbers, and all else keeps its type.
Tensor as_source_for(const Tensor& input, nb::handle x, const Tensor& output, nb::handle out) {
  const std::string from = Operands::dtype_of(x);
  if (from == "bool" && !is_untyped(output.type())) {
    const auto* data =
        reinterpret_cast<const void*>(input.span().address);  // NOLINT(performance-no-int-to-ptr)
    return Tensor::wrap_read_only(input.device(), data, Type::U8, input.shape(), input.strides());
  }
  if (from == Operands::dtype_of(out)) return input;
  throw ArgumentError(
      fmt::format("copy: {} cannot be converted to {}", from, Operands::dtype_of(out)));
}

nb::object copy(nb::handle x, nb::handle out, nb::handle device) {
  Operands operands(declared::Copy::kName, device);
  Tensor input = operands.input("x", x);
  if (is_untyped(input.type()) && !out.is_none())
    input = as_source_for(input, x, operands.input("out", out), out);
  ops::Into into;
  const auto shape = [&]() -> const Shape& { return input.shape(); };
  return run(operands, out, shape, std::nullopt, into, [&] { return ops::copy(input, into); });
}

void advance(nb::handle counters, s64 by, nb::handle device) {
  Operands operands("advance", device);
  const Tensor tensor = operands.output("counters", counters);
  const std::optional<Stream> stream = operands.stream();
  operands.run([&] { ops::advance(tensor, by, stream); });
}

std::vector<std::string> cached_kernels() {
  const std::vector<Module> modules = ops::cached_modules();
  std::vector<std::string> names;
  names.reserve(modules.size());
  for (const Module& module : modules) names.push_back(module.entries().front().name);
  return names;
}

}  // namespace

void bind_ops(nb::module_& module) {
  using namespace declared;
  define_all<Matmul, Attention, PackedAttention, Softmax, LayerNorm, RmsNorm, BiasActivation,
             ScaledMatmul, GroupedMatmul, Linear, Rope, ProjectQkv, Embedding, Argmax, Sample>(
      module);
  module.def(
      "map", map, "function"_a, "arrays"_a, "out"_a = nb::none(), "device"_a = nb::none(),
      "One fused kernel that applies DSL code to each element of the arrays, which broadcast.\n\n"
      "Types are promoted as in PyTorch, unless `out` has another.");
  module.def("advance", advance, "counters"_a, "by"_a = 1, nb::kw_only(), "device"_a = nb::none(),
             "Adds to integers of 32 or 64 bits where they are, such as a graph's positions.");
  module.def(Copy::kName, copy, "x"_a, nb::kw_only(), "out"_a = nb::none(), "device"_a = nb::none(),
             Copy::kDoc);
  module.def("cached_kernels", cached_kernels, nb::call_guard<WithoutGil>(),
             "The names of the kernels that ops have compiled and kept, in that order.");
  module.def("clear_kernel_cache", ops::clear_kernel_cache, nb::call_guard<WithoutGil>());
  module.def("reload_tuning", ops::reload_tuning, nb::call_guard<WithoutGil>(),
             "Reads the tuning file again, for what other processes have stored.");
}

}  // namespace ptxgen::python
