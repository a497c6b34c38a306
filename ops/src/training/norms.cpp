// The backward passes of softmax and the norms.
#include "moments.hpp"
#include "training/work.hpp"

namespace ptxgen::ops::backward {
namespace {

/// Enough to fill a multiprocessor. Each leaves a row of partial sums.
constexpr s64 kThreadsPerProcessor = 1024;

std::optional<Type> type_if(const std::optional<Tensor>& tensor) {
  return tensor ? std::optional(tensor->type()) : std::nullopt;
}

void norm(std::string_view op, bool is_centred, const Tensor& x, const NormOptions& options,
          Update update) {
  const Checker check(op, "x", x);
  if (x.rank() == 0) check.mismatch("x", x, "it must have at least one axis");
  const BackwardPass pass(op, x, options.into, x.shape(), update);
  const s64 cols = x.size(-1);
  check.alike_or_f32("gamma", options.gamma, {cols});
  check.alike_or_f32("beta", options.beta, {cols});
  check.alike_or_f32("residual", options.residual, x.shape());
  check.alike_or_f32("sum", options.sum, x.shape());
  pass.check_gradients({x, options.gamma, options.beta, options.residual});
  const std::array of_columns{gradient_of(options.gamma), gradient_of(options.beta)};
  if (x.count() == 0) {
    for (const std::optional<Tensor>& gradient : of_columns) pass.give(gradient, x);
    return;
  }

  const auto dense = [&](const std::optional<Tensor>& tensor) {
    return tensor ? std::optional(as_dense(tensor->on(pass.device()), pass.stream()))
                  : std::nullopt;
  };
  const Tensor input = dense(options.sum.value_or(x)).value();
  const Tensor dy = dense(pass.incoming()).value();
  const std::optional<Tensor> residual = dense(options.sum ? std::nullopt : options.residual);
  const std::optional<Tensor> gamma = dense(options.gamma);
  const std::optional<Tensor> dsum = dense(gradient_of(options.sum));
  // The residual's gradient is that of x too.
  const std::optional<Tensor> dresidual = gradient_of(options.residual);
  const bool is_direct = x.grad() && x.grad()->is_contiguous() && !dresidual;
  std::optional<Tensor> dx = x.grad();
  if (!is_direct && (dx || dresidual))
    dx = pass.scratch((dresidual ? dresidual : dx).value().type(), x.shape());

  const s64 rows = x.count() / cols;
  const auto share = kernels::RowShare::choose(cols, x.type(),
                                               are_aligned({input, dy, residual, gamma, dsum, dx}));
  const s64 blocks =
      std::min(rows, pass.device().processors() * kThreadsPerProcessor / share.threads);
  std::array<std::optional<Tensor>, 2> partials;
  for (std::size_t i = 0; i < partials.size(); ++i) {
    if (of_columns[i]) partials[i] = pass.scratch(Type::F32, {blocks, cols});
  }
  Arguments arguments{rows, cols, blocks, options.eps, input.span(), dy.span()};
  for (const std::optional<Tensor>& each : {residual, gamma, dsum, dx, partials[0], partials[1]}) {
    if (each) arguments.emplace_back(each->span());
  }
  pass.launch(kernels::NormBackwardSpec{is_centred, input.type(), dy.type(), type_if(residual),
                                        type_if(gamma), type_if(dsum), type_if(dx),
                                        is_direct && pass.adds(), partials[0].has_value(),
                                        partials[1].has_value(), share},
              std::move(arguments));
  for (std::size_t i = 0; i < partials.size(); ++i) {
    if (partials[i]) pass.give(of_columns[i], *partials[i]);
  }
  if (is_direct || !dx) return;
  pass.give(x.grad(), *dx);
  pass.give(dresidual, *dx);
}

}  // namespace

void softmax(const Tensor& x, const Into& into, Update update) {
  const Checker check("softmax's backward pass", "x", x);
  if (x.rank() == 0) check.mismatch("x", x, "it must have at least one axis");
  const BackwardPass pass(check.op(), x, into, x.shape(), update);
  pass.check_gradients({x});
  if (!x.grad() || x.count() == 0) return;
  const Tensor y = as_dense(pass.result().on(pass.device()), pass.stream());
  const Tensor dy = as_dense(pass.incoming().on(pass.device()), pass.stream());
  const BackwardPass::Target dx(pass, *x.grad(), x.grad()->is_contiguous());
  const s64 cols = x.size(-1);
  const auto share = kernels::RowShare::choose(cols, x.type(), are_aligned({y, dy, dx.tensor()}));
  pass.launch(kernels::SoftmaxBackwardSpec{y.type(), x.type(), pass.adds(), share},
              {x.count() / cols, cols, y.span(), dy.span(), dx.tensor().span()});
  dx.finish();
}

void layer_norm(const Tensor& x, const NormOptions& options, Update update) {
  norm("layer_norm's backward pass", true, x, options, update);
}

void rms_norm(const Tensor& x, const NormOptions& options, Update update) {
  norm("rms_norm's backward pass", false, x, options, update);
}

void batch_norm(const Tensor& x, const BatchNormOptions& options, Update update) {
  const Checker check("batch_norm's backward pass", "x", x);
  if (x.rank() < 2) check.mismatch("x", x, "it must be [batch, channels, ...]");
  const BackwardPass pass(check.op(), x, options.into, x.shape(), update);
  pass.refuse_derivative("a given mean or variance",
                         gradient_of(options.mean) || gradient_of(options.variance));
  const Shape channels{x.size(1)};
  for (const auto& [name, tensor] : {std::pair("gamma", &options.gamma), {"beta", &options.beta}}) {
    if (*tensor) check.shaped(name, **tensor, channels);
  }
  pass.check_gradients({x, options.gamma, options.beta});
  Shape by_channel(x.shape().size() - 1, 1);
  by_channel[0] = x.size(1);

  const Tensor& dy = pass.incoming();
  const Tensor normal = ops::batch_norm(x, {.mean = options.mean,
                                            .variance = options.variance,
                                            .eps = options.eps,
                                            .into = pass.into(pass.scratch(Type::F32, x.shape()))});
  const auto multiply = [](const Vals<f32>& in) { return in[0] * in[1]; };
  const Tensor dgamma =
      pass.sum_to(pass.mapped(Type::F32, x.shape(), {dy, normal}, multiply), by_channel);
  const Tensor dbeta = pass.sum_to(dy, by_channel);
  pass.give(gradient_of(options.gamma), dgamma.view(channels));
  pass.give(gradient_of(options.beta), dbeta.view(channels));
  if (!x.grad() || x.count() == 0) return;

  std::vector<Tensor> of_scale =
      options.variance ? std::vector{*options.variance} : moments_of(x, options.eps, pass.stream());
  if (options.gamma) of_scale.push_back(*options.gamma);
  const Tensor gain = pass.mapped(Type::F32, channels, of_scale, [&](const Vals<f32>& in) {
    const Val<f32> scale =
        options.variance ? rsqrt_approx(in[0] + options.eps) : rsqrt_approx(in[1]) * in[2];
    return options.gamma ? scale * in.back() : scale;
  });
  // A tensor, so that another size of batch needs no other kernel.
  const Tensor count =
      pass.sum_to(pass.fill(pass.scratch(Type::F32, {x.count() / x.size(1)}), 1), {});
  pass.give(x.grad(), pass.mapped(x.type(), x.shape(),
                                  {dy, gain.view(by_channel), normal, dgamma, dbeta, count},
                                  [&](const Vals<f32>& in) {
                                    if (options.variance) return multiply(in);
                                    return (in[0] - fma(in[2], in[3], in[4]) / in[5]) * in[1];
                                  }));
}

}  // namespace ptxgen::ops::backward
