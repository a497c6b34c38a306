#include "projection.hpp"

namespace ptxgen::ops {
namespace {

/// Beyond this, plain weights with nothing to fuse do better in GEMM.
constexpr s64 kFewTokens = 16;

void check_options(const Checker& check, const Weights& w, const LinearOptions& options) {
  check_weights(check, "w", w);
  const Shape shape = declared::Linear::result_shape(check.first(), w);
  if (options.up) check_weights(check, "up", *options.up);
  if (options.up && options.up->shape() != w.shape())
    throw ShapeError("linear: w has shape " + text_of(w.shape()) + ", and up has shape " +
                     text_of(options.up->shape()));
  check.alike_or_f32("bias", options.bias, {w.shape()[0]});
  check.alike_or_f32("norm", options.norm, {w.shape()[1]});
  check.alike_or_f32("residual", options.residual, shape);
  check.alike_or_f32("out", options.into.out, shape);
}

/// Whether a linear kernel can read the weights where they are.
bool has_aligned_weights(const Weights& w) {
  const Tensor& stored = w.stored();
  return stored.size(1) != 0 && stored.size(1) * size_of(stored.type()) % 16 == 0 &&
         has_aligned_rows(stored);
}

bool can_gate(const Weights& w, const Weights& up) {
  return can_share_launch(w, up) && has_aligned_weights(w) && has_aligned_weights(up) &&
         (!w.quantized() || w.quantized().value().format() == up.quantized().value().format());
}

/// For weights that cannot share a launch: `up` goes first, and an epilogue multiplies by it.
Tensor gate_apart(const Tensor& x, const Weights& w, LinearOptions options) {
  const std::optional<Stream>& stream = options.into.stream;
  const Tensor factors =
      make_tensor(x.device(), Type::F32, declared::Linear::result_shape(x, w), stream);
  linear(x, std::exchange(options.up, std::nullopt).value(),
         {.norm = options.norm,
          .eps = options.eps,
          .batch_invariant = options.batch_invariant,
          .prologue = options.prologue,
          .inputs = options.prologue ? options.inputs : std::vector<Tensor>(),
          .into = {factors, stream}});
  options.epilogue = [own = options.inputs.size(), later = options.epilogue](
                         const Val<f32>& gate, const Val<s32>& row, const Val<s32>& col,
                         const HookTensors& inputs) {
    const Val<f32> product = gate * inputs[own].at(row, col);
    return later ? later(product, row, col, inputs) : product;
  };
  options.inputs.push_back(factors.view({-1, w.shape()[0]}));
  return linear(x, w, options);
}

kernels::LinearPrologue::Function prologue_of(const LinearOptions& options) {
  if (!options.norm) return options.prologue;
  return [norm = kernels::rms_norm_prologue(options.inputs.size(), options.eps),
          later = options.prologue](const Val<f32>& x, const auto&... rest) {
    const Val<f32> normalized = norm(x, rest...);
    return later ? later(normalized, rest...) : normalized;
  };
}

}  // namespace

Tensor linear(const Tensor& x, const Weights& w, const LinearOptions& options) {
  Dispatch dispatch(declared::Linear(), options, x, w);
  const bool has_hooks = options.prologue || options.epilogue;
  if (std::optional<Tensor> result = dispatch.replay()) return std::move(*result);

  const Checker check("linear", "x", x);
  check_options(check, w, options);
  std::vector<Tensor> inputs = options.inputs;
  if (options.norm) inputs.push_back(*options.norm);
  const HookOperands hooked(check, inputs, has_hooks || options.inputs.empty());
  const Shape shape = declared::Linear::result_shape(x, w);
  if (count_of(shape) != 0 && options.up && !can_gate(w, *options.up))
    return gate_apart(x, w, options);

  const Shape matrix{count_of({shape.begin(), shape.end() - 1}), shape.back()};
  const Device& device = x.device();
  const Output output(
      device, options.into.out.value_or(x).type(), shape, options.into, [&](const Tensor& out) {
        return has_rows(seen_as(out, matrix)) && is_apart_from_all(out, inputs) &&
               is_apart_from_all(out, {x, w.stored(), options.up.value_or(w).stored(),
                                       options.bias.value_or(x)}) &&
               (!options.residual || !may_overlap(out, *options.residual) ||
                are_same_elements(out, *options.residual));
      });
  if (count_of(shape) == 0) return output.finish();

  const std::optional<Stream>& stream = options.into.stream;
  const Tensor tokens = as_rows(x, {matrix[0], x.size(-1)}, stream);
  const Tensor out = output.target().view(matrix);
  const std::optional<Tensor> residual =
      options.residual ? std::optional(as_rows(*options.residual, matrix, stream)) : std::nullopt;
  const auto prologue = hooked.trace<kernels::LinearPrologue>(prologue_of(options), device);
  const bool is_for_gemm =
      matrix[0] > kFewTokens || options.batch_invariant || !has_aligned_weights(w);
  if (is_for_gemm && !w.quantized() && !options.up) {
    matmul(prepared(tokens, prologue, w, hooked, stream), w.stored().transpose(),
           {.bias = options.bias,
            .activation = options.activation,
            .residual = residual,
            .batch_invariant = options.batch_invariant,
            .epilogue = options.epilogue,
            .inputs = options.epilogue ? inputs : std::vector<Tensor>(),
            .into = {out, stream}});
    return output.finish();
  }

  Projection projection(tokens,
                        {.activation = options.activation,
                         .prologue = prologue,
                         .epilogue = hooked.trace<kernels::GemmEpilogue>(options.epilogue, device),
                         .batch_invariant = options.batch_invariant},
                        hooked, stream);
  projection.add({}, w, options.up, options.bias, out);
  if (residual) projection.add_residual(*residual);
  projection.launch(dispatch, output.target());
  return output.finish();
}

}  // namespace ptxgen::ops
