// Softmax and the norms.
#include <fmt/format.h>

#include <algorithm>

#include "dispatch.hpp"
#include "moments.hpp"
#include "output.hpp"

namespace ptxgen::ops {
namespace {

using kernels::RowOperation;

Tensor plan_rows(Dispatch& dispatch, std::string_view op, RowOperation operation, const Tensor& x,
                 const NormOptions& options) {
  const Checker check(op, "x", x);
  if (x.rank() == 0) check.mismatch("x", x, "it must have at least one axis");
  const s64 cols = x.size(-1);
  check.alike_or_f32("gamma", options.gamma, {cols});
  check.alike_or_f32("beta", options.beta, {cols});
  check.alike_or_f32("residual", options.residual, x.shape());
  check.alike_or_f32("sum", options.sum, x.shape());
  check.alike_or_f32("out", options.into.out, x.shape());
  if (options.sum && !options.residual)
    throw ArgumentError(fmt::format("{}: a sum needs a residual", op));
  if (options.sum && options.into.out && !are_disjoint(*options.sum, *options.into.out))
    throw ArgumentError(fmt::format("{}: sum and out may share memory", op));

  const Shape matrix{cols == 0 ? 0 : x.count() / cols, cols};
  const auto suits = [&](const Tensor& out) {
    const auto is_apart_from = [&](const std::optional<Tensor>& input) {
      return !input || !may_overlap(*input, out);
    };
    const auto is_safe_with = [&](const std::optional<Tensor>& input) {
      return is_apart_from(input) || are_same_elements(*input, out);
    };
    // A long row's sum is stored a whole pass before gamma and beta are read.
    return has_rows(seen_as(out, matrix)) && is_safe_with(x) && is_safe_with(options.residual) &&
           is_apart_from(options.gamma) && is_apart_from(options.beta);
  };
  const std::optional<Stream>& stream = options.into.stream;
  const Output output(x.device(), options.into.out.value_or(x).type(), x.shape(), options.into,
                      suits);
  if (x.count() == 0) return output.finish();
  const std::optional<Output> sum =
      options.sum
          ? std::optional(Output(x.device(), options.sum->type(), x.shape(), {options.sum, stream},
                                 [&](const Tensor& out) {
                                   return suits(out) && !may_overlap(out, output.target());
                                 }))
          : std::nullopt;

  std::vector<Tensor> kept;
  const auto operand = [&](const std::optional<Tensor>& tensor, const Shape& shape) {
    if (!tensor) return kernels::RowOperand{};
    const Tensor& rows = kept.emplace_back(as_rows(*tensor, shape, stream));
    return kernels::RowOperand{rows.span(), rows.stride(0)};
  };
  const kernels::RowCall call{operand(x, matrix),
                              operand(output.target(), matrix),
                              matrix[0],
                              cols,
                              options.eps,
                              operand(options.gamma, {cols}).data,
                              operand(options.beta, {cols}).data,
                              operand(options.residual, matrix),
                              operand(sum ? std::optional(sum->target()) : std::nullopt, matrix)};
  const auto is_f32 = [](const std::optional<Tensor>& tensor) {
    return tensor && tensor->type() == Type::F32;
  };
  const kernels::RowSpec spec{
      operation,
      x.type(),
      {is_f32(options.into.out), is_f32(options.gamma), is_f32(options.beta),
       is_f32(options.residual), is_f32(options.sum)}};
  dispatch.launch(kernels::row_kernel, kernels::fit(spec, call, x.device().target()), call,
                  output.target());
  if (sum) sum->finish();
  return output.finish();
}

template <class Op>
Tensor over_rows(RowOperation operation, const Tensor& x, const NormOptions& options) {
  Dispatch dispatch(Op(), options, x);
  if (std::optional<Tensor> result = dispatch.replay()) return std::move(*result);
  return plan_rows(dispatch, Op::kName, operation, x, options);
}

}  // namespace

std::vector<Tensor> moments_of(const Tensor& x, f32 eps, const std::optional<Stream>& stream) {
  const Device& device = x.device();
  const auto result = [&] { return make_tensor(device, Type::F32, {x.size(1)}, stream); };
  std::vector moments{result(), result(), result()};
  if (x.count() == 0) return moments;
  const Tensor dense = as_dense(x, stream);
  const s64 length = x.count() / x.size(0) / x.size(1);
  const kernels::MomentsSpec spec{x.type(), length < 8};
  const Into into{.stream = stream};
  Dispatch(into, device)
      .launch(
          spec, [&] { return kernels::channel_moments(spec, device.target()); },
          {dense.span(), moments[0].span(), moments[1].span(), moments[2].span(), x.size(0),
           x.size(1), length, eps},
          moments[0]);
  return moments;
}

Tensor softmax(const Tensor& x, const Into& into) {
  return over_rows<declared::Softmax>(RowOperation::Softmax, x, {.into = into});
}
Tensor layer_norm(const Tensor& x, const NormOptions& options) {
  return over_rows<declared::LayerNorm>(RowOperation::LayerNorm, x, options);
}
Tensor rms_norm(const Tensor& x, const NormOptions& options) {
  return over_rows<declared::RmsNorm>(RowOperation::RmsNorm, x, options);
}

Tensor batch_norm(const Tensor& x, const BatchNormOptions& options) {
  const Checker check("batch_norm", "x", x);
  if (x.rank() < 2) check.mismatch("x", x, "it must be [batch, channels, ...]");
  check.alike_or_f32("out", options.into.out, x.shape());
  for (const auto& [name, tensor] : {std::pair("gamma", &options.gamma),
                                     {"beta", &options.beta},
                                     {"mean", &options.mean},
                                     {"variance", &options.variance}}) {
    if (!*tensor) continue;
    check.any_float(name, **tensor);
    check.shaped(name, **tensor, {x.size(1)});
  }
  if (options.mean.has_value() != options.variance.has_value())
    throw ArgumentError("batch_norm: give both the mean and the variance, or neither");
  if (!(options.eps >= 0))
    throw ArgumentError(fmt::format("batch_norm: eps must be 0 or more, not {}", options.eps));

  std::vector<Tensor> vectors = options.mean ? std::vector{*options.mean, options.variance.value()}
                                             : moments_of(x, options.eps, options.into.stream);
  const std::size_t gamma_place = 1 + vectors.size();
  if (options.gamma) vectors.push_back(*options.gamma);
  if (options.beta) vectors.push_back(*options.beta);
  Shape by_channel(x.shape().size() - 1, 1);
  by_channel[0] = x.size(1);
  std::vector<Tensor> inputs{x};
  for (const Tensor& vector : vectors) inputs.push_back(vector.view(by_channel));
  const auto normalize = [&](const Vals<f32>& in) {
    // Half the distance from a given mean cannot overflow.
    const Val<f32> distance =
        options.mean ? fma(in[0], 0.5F, in[1] * -0.5F) : fma(in[0], in[3], -in[1]);
    const Val<f32> scale =
        options.mean ? 2.0F * rsqrt_approx(in[2] + options.eps) : rsqrt_approx(in[2]);
    const Val<f32> gain = options.gamma ? scale * in[gamma_place] : scale;
    return fma(distance, gain, options.beta ? in.back() : constant<f32>(0.0F));
  };
  return map(inputs, normalize, options.into);
}

}  // namespace ptxgen::ops
