#include <fmt/format.h>

#include <ptxgen/ops.hpp>
#include <ptxgen/ops/tuning.hpp>

#include "operands.hpp"

namespace ptxgen::python {
namespace {

ops::Activation activation_named(std::optional<std::string_view> name) {
  if (!name) return ops::Activation::None;
  for (const ops::Activation activation : kernels::all_activations()) {
    if (name_of(activation) == *name) return activation;
  }
  std::string names;
  for (const ops::Activation activation : kernels::all_activations())
    names.append(names.empty() ? "" : ", ").append(name_of(activation));
  throw ArgumentError(fmt::format("the activation must be one of {}, not '{}'", names, *name));
}

/// Runs an op without the GIL, into `out` or else a new array of the first operand's kind.
///
/// A framework makes its own arrays, so that its rules for streams and graphs hold for them. That
/// takes `shape()`, which is asked for only then.
template <class ShapeOfResult, class Op>
nb::object run(Operands& operands, nb::handle out, const ShapeOfResult& shape, ops::Into& into,
               const Op& op) {
  nb::object result;
  if (!out.is_none()) {
    result = nb::borrow(out);
    into.out = operands.output("out", out);
  } else if (operands.is_foreign()) {
    std::tie(result, into.out) = operands.make_result(shape());
  }
  into.stream = operands.stream();
  std::optional<Tensor> made;
  operands.run([&] { made = op(); });
  return result.is_valid() ? std::move(result) : nb::cast(std::move(*made));
}

auto shape_of(const Tensor& tensor) {
  return [&tensor]() -> const Shape& { return tensor.shape(); };
}

/// Operands that do not fit each other give no axes, and are left for the op to refuse.
Shape product_shape(const Tensor& a, const Tensor& b) {
  if (a.rank() == 0 || b.rank() == 0 || a.size(-1) != b.size(b.rank() == 1 ? -1 : -2)) return {};
  Shape shape;
  shape.reserve(a.shape().size() + b.shape().size());
  for (int back = std::max(a.rank(), b.rank()); back > 2; --back) {
    const s64 of_a = back <= a.rank() ? a.size(-back) : 1;
    const s64 of_b = back <= b.rank() ? b.size(-back) : 1;
    if (of_a != of_b && of_a != 1 && of_b != 1) return {};
    shape.push_back(of_a == 1 ? of_b : of_a);
  }
  if (a.rank() > 1) shape.push_back(a.size(-2));
  if (b.rank() > 1) shape.push_back(b.size(-1));
  return shape;
}

nb::object matmul(nb::handle a, nb::handle b, nb::handle bias,
                  std::optional<std::string_view> activation, f32 alpha, nb::handle residual,
                  bool batch_invariant, nb::handle out, nb::handle device) {
  Operands operands("matmul", device);
  const Tensor left = operands.input("a", a);
  const Tensor right = operands.input("b", b);
  ops::MatmulOptions options{operands.optional_input("bias", bias), activation_named(activation),
                             alpha, operands.optional_input("residual", residual), batch_invariant};
  return run(
      operands, out, [&] { return product_shape(left, right); }, options.into,
      [&] { return ops::matmul(left, right, options); });
}

/// That of q, with the last axis of v.
auto attended_shape(const Tensor& q, const Tensor& v) {
  return [&q, &v] {
    Shape shape = q.shape();
    if (q.rank() != 0 && v.rank() != 0) shape.back() = v.size(-1);
    return shape;
  };
}

/// Such as "bool" or "float8_e4m3fn", which both arrive as untyped bytes.
std::string dtype_of(nb::handle array) {
  const std::string name = nb::str(nb::getattr(array, "dtype", nb::str("bool"))).c_str();
  return name.substr(name.rfind('.') + 1);
}

std::optional<Tensor> mask_in(Operands& operands, nb::handle array) {
  std::optional<Tensor> mask = operands.optional_input("mask", array);
  if (!mask || mask->type() != Type::B8 || !dtype_of(array).starts_with("float")) return mask;
  throw ArgumentError(
      fmt::format("attention: mask must be bool, u8, f32, f16 or bf16, not {}", dtype_of(array)));
}

nb::object attention(nb::handle q, nb::handle k, nb::handle v, bool causal,
                     std::optional<f32> scale, s64 window, nb::handle key_lengths,
                     nb::handle block_table, nb::handle log_sum_exp, nb::handle mask,
                     std::optional<f32> softcap, nb::handle sinks, bool batch_invariant,
                     nb::handle out, nb::handle device) {
  Operands operands("attention", device);
  const Tensor queries = operands.input("q", q);
  const Tensor keys = operands.input("k", k);
  const Tensor values = operands.input("v", v);
  ops::AttentionOptions options{causal,
                                scale,
                                window,
                                operands.optional_input("key_lengths", key_lengths),
                                operands.optional_input("block_table", block_table),
                                operands.optional_output("log_sum_exp", log_sum_exp),
                                mask_in(operands, mask),
                                softcap.value_or(0),
                                operands.optional_input("sinks", sinks),
                                batch_invariant};
  return run(operands, out, attended_shape(queries, values), options.into,
             [&] { return ops::attention(queries, keys, values, options); });
}

nb::object packed_attention(nb::handle q, nb::handle k, nb::handle v, nb::handle query_offsets,
                            nb::handle key_offsets, bool causal, std::optional<f32> scale,
                            s64 window, nb::handle log_sum_exp, std::optional<f32> softcap,
                            nb::handle sinks, bool batch_invariant, nb::handle out,
                            nb::handle device) {
  Operands operands("packed_attention", device);
  const Tensor queries = operands.input("q", q);
  const Tensor keys = operands.input("k", k);
  const Tensor values = operands.input("v", v);
  const Tensor of_queries = operands.input("query_offsets", query_offsets);
  const Tensor of_keys = operands.input("key_offsets", key_offsets);
  ops::AttentionOptions options{.causal = causal,
                                .scale = scale,
                                .window = window,
                                .log_sum_exp = operands.optional_output("log_sum_exp", log_sum_exp),
                                .softcap = softcap.value_or(0),
                                .sinks = operands.optional_input("sinks", sinks),
                                .batch_invariant = batch_invariant};
  return run(operands, out, attended_shape(queries, values), options.into, [&] {
    return ops::packed_attention(queries, keys, values, of_queries, of_keys, options);
  });
}

nb::object bias_activation(nb::handle x, nb::handle bias,
                           std::optional<std::string_view> activation, nb::handle out,
                           nb::handle device) {
  Operands operands("bias_activation", device);
  const Tensor input = operands.input("x", x);
  const Tensor added = operands.input("bias", bias);
  const ops::Activation chosen = activation_named(activation);
  ops::Into into;
  return run(operands, out, shape_of(input), into,
             [&] { return ops::bias_activation(input, added, chosen, into); });
}

/// An untyped tensor as it can go to `out`: bools are numbers, and all else keeps its type.
Tensor as_source_for(const Tensor& input, nb::handle x, const Tensor& output, nb::handle out) {
  const std::string from = dtype_of(x);
  if (from == "bool" && !is_untyped(output.type())) {
    const auto* data =
        reinterpret_cast<const void*>(input.span().address);  // NOLINT(performance-no-int-to-ptr)
    return Tensor::wrap_read_only(input.device(), data, Type::U8, input.shape(), input.strides());
  }
  if (from == dtype_of(out)) return input;
  throw ArgumentError(fmt::format("copy: {} cannot be converted to {}", from, dtype_of(out)));
}

nb::object copy(nb::handle x, nb::handle out, nb::handle device) {
  Operands operands("copy", device);
  Tensor input = operands.input("x", x);
  if (is_untyped(input.type()) && !out.is_none())
    input = as_source_for(input, x, operands.input("out", out), out);
  ops::Into into;
  return run(operands, out, shape_of(input), into, [&] { return ops::copy(input, into); });
}

nb::object softmax(nb::handle x, nb::handle out, nb::handle device) {
  Operands operands("softmax", device);
  const Tensor input = operands.input("x", x);
  ops::Into into;
  return run(operands, out, shape_of(input), into, [&] { return ops::softmax(input, into); });
}

void bind_norm(nb::module_& module, const char* name,
               Tensor (*op)(const Tensor&, const ops::NormOptions&), const char* doc) {
  const auto call = [name, op](nb::handle x, nb::handle gamma, nb::handle beta, f32 eps,
                               nb::handle residual, nb::handle sum, nb::handle out,
                               nb::handle device) {
    Operands operands(name, device);
    const Tensor input = operands.input("x", x);
    ops::NormOptions options{
        operands.optional_input("gamma", gamma), operands.optional_input("beta", beta), eps,
        operands.optional_input("residual", residual), operands.optional_output("sum", sum)};
    return run(operands, out, shape_of(input), options.into, [&] { return op(input, options); });
  };
  module.def(name, call, "x"_a, "gamma"_a = nb::none(), "beta"_a = nb::none(), nb::kw_only(),
             "eps"_a = 1e-5, "residual"_a = nb::none(), "sum"_a = nb::none(), "out"_a = nb::none(),
             "device"_a = nb::none(), doc);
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
  module.def("matmul", matmul, "a"_a, "b"_a, nb::kw_only(), "bias"_a = nb::none(),
             "activation"_a = nb::none(), "alpha"_a = 1.0, "residual"_a = nb::none(),
             "batch_invariant"_a = false, "out"_a = nb::none(), "device"_a = nb::none(),
             "activation(alpha * a @ b + bias) + residual, with NumPy's rules for vectors and "
             "leading axes.");
  module.def("attention", attention, "q"_a, "k"_a, "v"_a, nb::kw_only(), "causal"_a = false,
             "scale"_a = nb::none(), "window"_a = 0, "key_lengths"_a = nb::none(),
             "block_table"_a = nb::none(), "log_sum_exp"_a = nb::none(), "mask"_a = nb::none(),
             "softcap"_a = nb::none(), "sinks"_a = nb::none(), "batch_invariant"_a = false,
             "out"_a = nb::none(), "device"_a = nb::none(),
             "softmax(scale * q @ k.T) @ v, for [batch, heads, positions, head_dim], or without "
             "the first one or two axes.\n\n"
             "The heads of k and v divide those of q. With `causal`, the last query lines up with "
             "the last key.");
  module.def("packed_attention", packed_attention, "q"_a, "k"_a, "v"_a, "query_offsets"_a,
             "key_offsets"_a, nb::kw_only(), "causal"_a = false, "scale"_a = nb::none(),
             "window"_a = 0, "log_sum_exp"_a = nb::none(), "softcap"_a = nb::none(),
             "sinks"_a = nb::none(), "batch_invariant"_a = false, "out"_a = nb::none(),
             "device"_a = nb::none(),
             "attention for sequences that lie end to end in [tokens, heads, head_dim].\n\n"
             "The offsets are int32 [batch + 1], as FlashAttention's cu_seqlens.");
  module.def("softmax", softmax, "x"_a, nb::kw_only(), "out"_a = nb::none(),
             "device"_a = nb::none(), "Over the last axis.");
  bind_norm(module, "layer_norm", ops::layer_norm,
            "Over the last axis. `residual` is added to x first, and `sum` receives that sum.");
  bind_norm(module, "rms_norm", ops::rms_norm,
            "Over the last axis. `residual` is added to x first, and `sum` receives that sum.");
  module.def("bias_activation", bias_activation, "x"_a, "bias"_a, "activation"_a = nb::none(),
             nb::kw_only(), "out"_a = nb::none(), "device"_a = nb::none(),
             "activation(x + bias), where the bias broadcasts to x. 'gelu' is the tanh form.");
  module.def("copy", copy, "x"_a, nb::kw_only(), "out"_a = nb::none(), "device"_a = nb::none(),
             "A row-major copy, or into `out`, a copy that broadcasts and converts.");
  module.def("cached_kernels", cached_kernels, nb::call_guard<WithoutGil>(),
             "The names of the kernels that ops have compiled and kept, in that order.");
  module.def("clear_kernel_cache", ops::clear_kernel_cache, nb::call_guard<WithoutGil>());
  module.def("reload_tuning", ops::reload_tuning, nb::call_guard<WithoutGil>(),
             "Reads the tuning file again, for what other processes have stored.");
}

}  // namespace ptxgen::python
