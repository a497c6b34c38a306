// `ptxgen.Quantized`.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "operands.hpp"

namespace ptxgen::python {
namespace {

std::optional<Device> destination(nb::handle device) {
  return device.is_none() ? std::nullopt : std::optional(nb::cast<Device>(as_device(device)));
}

Quantized from_gguf(nb::handle blocks, std::string_view format, nb::handle device) {
  Operands operands("from_gguf");
  const Tensor bytes = operands.input("blocks", blocks);
  const std::optional<Device> to = destination(device);
  return without_gil([&] { return Quantized::from_gguf(bytes, format, to); });
}

Quantized from_int4(bool is_gptq, nb::handle qweight, nb::handle qzeros, nb::handle scales,
                    nb::handle g_idx, nb::handle device) {
  Operands operands(is_gptq ? "from_gptq" : "from_awq");
  const std::array all{operands.input("qweight", qweight), operands.input("qzeros", qzeros),
                       operands.input("scales", scales)};
  const std::optional<Tensor> groups = operands.optional_input("g_idx", g_idx);
  const std::optional<Device> to = destination(device);
  const WithoutGil released;
  return is_gptq ? Quantized::from_gptq(all[0], all[1], all[2], groups, to)
                 : Quantized::from_awq(all[0], all[1], all[2], to);
}

Quantized quantize_array(nb::handle w, std::string_view format, nb::handle device) {
  Operands operands("quantize");
  const Tensor values = operands.input("w", w);
  const std::optional<Device> to = destination(device);
  return without_gil([&] {
    // Its framework may still be writing it, on a stream of its own.
    values.device().synchronize();
    return quantize(values, format, to);
  });
}

void await_writes(nb::handle w) {
  Operands operands("constant");
  const Tensor values = operands.input("w", w);
  without_gil([&] { values.device().synchronize(); });
}

}  // namespace

void bind_weights(nb::module_& module) {
  const auto device = "device"_a = nb::none();
  nb::class_<Quantized>(
      module, "Quantized", nb::is_final(),
      "A [features, depth] matrix that stays quantised, for `linear` and `embedding`.\n\n"
      "It is made on `device`, or else where its arrays are.")
      .def_static(
          "from_gguf", from_gguf, "blocks"_a, "format"_a, nb::kw_only(), device,
          "From uint8 [rows, bytes of a row] of q4_0, q5_0, q8_0, q4_k, q5_k, q6_k or mxfp4.")
      .def_static(
          "from_awq",
          [](nb::handle qweight, nb::handle qzeros, nb::handle scales, nb::handle to) {
            return from_int4(false, qweight, qzeros, scales, nb::none(), to);
          },
          "qweight"_a, "qzeros"_a, "scales"_a, nb::kw_only(), device, "From a 4-bit AWQ layer.")
      .def_static(
          "from_gptq",
          [](nb::handle qweight, nb::handle qzeros, nb::handle scales, nb::handle g_idx,
             nb::handle to) { return from_int4(true, qweight, qzeros, scales, g_idx, to); },
          "qweight"_a, "qzeros"_a, "scales"_a, "g_idx"_a = nb::none(), nb::kw_only(), device,
          "From a 4-bit GPTQ layer.")
      .def_prop_ro("shape", [](const Quantized& w) { return to_python(w.shape()); })
      .def_prop_ro("format", [](const Quantized& w) { return w.format().name; })
      .def_prop_ro("device", [](const Quantized& w) { return Device(w.device()); })
      .def_prop_ro("nbytes", &Quantized::bytes, "All that it takes on its device.")
      .def("__repr__", [](const Quantized& w) {
        return fmt::format("<ptxgen.Quantized {} [{}] on {}>", w.format().name,
                           fmt::join(w.shape(), ", "), w.device().label());
      });
  module.def("await_writes", await_writes, "w"_a);
  module.def("quantize", quantize_array, "w"_a, "format"_a, nb::kw_only(), device,
             "Rounds a matrix to q4_0, q5_0 or q8_0, as llama.cpp does.");
}

}  // namespace ptxgen::python
