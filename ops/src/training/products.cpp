// The backward passes of the GEMMs and the activations.
#include <ptxgen/detail/declared_ops.hpp>

#include "training/work.hpp"

namespace ptxgen::ops::backward {
namespace {

/// The gradient before an activation, from that after it.
Tensor through(const Work& work, Type type, Activation activation, const Tensor& slopes,
               const Tensor& arguments) {
  return work.mapped(type, slopes.shape(), {slopes, arguments}, [&](const Vals<f32>& in) {
    return in[0] * kernels::slope_of(activation, in[1]);
  });
}

Tensor as_matrix(const Work& work, const Tensor& tensor) {
  const Shape shape{count_of({tensor.shape().begin(), tensor.shape().end() - 1}), tensor.size(-1)};
  const std::optional<Tensor> viewed = tensor.try_view(shape);
  return viewed ? *viewed : as_dense(tensor, work.stream()).view(shape);
}

/// For a gradient that the product may have more leading axes than.
void give_stack(const BackwardPass& pass, const Tensor& gradient, const Tensor& a, const Tensor& b,
                f32 alpha) {
  const Shape shape = declared::Matmul::result_shape(a, b);
  if (shape == gradient.shape()) return pass.give_product(gradient, a, b, alpha, pass.adds());
  pass.give(gradient,
            ops::matmul(a.on(pass.device()), b,
                        {.alpha = alpha, .into = pass.into(pass.scratch(Type::F32, shape))}));
}

}  // namespace

void matmul(const Tensor& a, const Tensor& b, const MatmulOptions& options, Update update) {
  const Checker check("matmul's backward pass", "a", a);
  check.alike("b", b);
  const Shape shape = declared::Matmul::result_shape(a, b);
  if (a.rank() == 0 || b.rank() == 0 || (shape.empty() && (a.rank() > 1 || a.shape() != b.shape())))
    check.mismatch("b", b, "they cannot be multiplied");
  const BackwardPass pass(check.op(), a, options.into, shape, update);
  pass.refuse_derivative("an epilogue", options.epilogue != nullptr);
  check.alike_or_f32("bias", options.bias, {b.rank() == 1 ? 1 : b.size(-1)});
  check.alike_or_f32("residual", options.residual, shape);
  pass.check_gradients({a, b, options.bias, options.residual});

  pass.give(gradient_of(options.residual), pass.incoming());
  const auto argument = [&] {
    return ops::matmul(a, b,
                       {.bias = options.bias,
                        .alpha = options.alpha,
                        .into = pass.into(pass.scratch(Type::F32, shape))});
  };
  const Tensor flat =
      options.activation == Activation::None
          ? pass.as_type(pass.incoming(), a.type())
          : through(pass, a.type(), options.activation, pass.incoming(), argument());

  // A vector stands for one row of a, or one column of b.
  const auto as_left = [&](const Tensor& own) {
    return a.rank() == 1 ? own.view({1, a.size(0)}) : own;
  };
  const auto as_right = [&](const Tensor& own) {
    return b.rank() == 1 ? own.view({b.size(0), 1}) : own;
  };
  const Tensor left = as_left(a);
  const Tensor right = as_right(b);
  const Tensor slopes = flat.view(declared::Matmul::result_shape(left, right));
  pass.give(gradient_of(options.bias), slopes);
  if (a.grad()) give_stack(pass, as_left(*a.grad()), slopes, right.transpose(), options.alpha);
  if (!b.grad()) return;
  // With one b for the whole batch, the rows of a make one tall matrix.
  const bool is_tall = right.rank() == 2;
  give_stack(pass, as_right(*b.grad()), (is_tall ? as_matrix(pass, left) : left).transpose(),
             is_tall ? as_matrix(pass, slopes) : slopes, options.alpha);
}

void linear(const Tensor& x, const Weights& w, const LinearOptions& options, Update update) {
  const Checker check("linear's backward pass", "x", x);
  const Shape shape = declared::Linear::result_shape(x, w);
  const BackwardPass pass(check.op(), x, options.into, shape, update);
  pass.refuse_derivative("a hook", options.prologue || options.epilogue);
  pass.refuse_derivative("quantised weights",
                         w.quantized() || (options.up && options.up->quantized()));
  const Tensor& gate = w.stored();
  const std::optional<Tensor> up = options.up ? std::optional(options.up->stored()) : std::nullopt;
  if (x.rank() == 0 || gate.rank() != 2 || gate.size(1) != x.size(-1))
    check.mismatch("w", gate, "w must be [features, depth]");
  check.alike("w", gate);
  check.exactly("up", up, gate.shape());
  check.alike_or_f32("bias", options.bias, {gate.size(0)});
  check.alike_or_f32("norm", options.norm, {gate.size(1)});
  check.alike_or_f32("residual", options.residual, shape);
  pass.check_gradients({x, gate, up, options.bias, options.norm, options.residual});

  pass.give(gradient_of(options.residual), pass.incoming());
  const NormOptions of_norm{
      .gamma = options.norm, .eps = options.eps, .into = {.stream = pass.stream()}};
  const Tensor input = options.norm ? ops::rms_norm(x, of_norm) : x;
  const auto project = [&](const Tensor& weights, const std::optional<Tensor>& bias) {
    return ops::matmul(input, weights.transpose(),
                       {.bias = bias, .into = pass.into(pass.scratch(Type::F32, shape))});
  };
  // Each of the weights, with the gradient of its product.
  std::vector<std::pair<Tensor, Tensor>> products;
  const Activation activation = options.activation;
  if (up) {
    const std::vector all{pass.incoming(), project(gate, options.bias), project(*up, std::nullopt)};
    products.emplace_back(gate, pass.mapped(x.type(), shape, all, [&](const Vals<f32>& in) {
      const Val<f32> passed = in[0] * in[2];
      return passed * kernels::slope_of(activation, in[1]);
    }));
    products.emplace_back(
        *up, pass.mapped(x.type(), shape, {all[0], all[1]},
                         [&](const Vals<f32>& in) { return in[0] * activate(activation, in[1]); }));
  } else if (activation != Activation::None) {
    products.emplace_back(
        gate, through(pass, x.type(), activation, pass.incoming(), project(gate, options.bias)));
  } else {
    products.emplace_back(gate, pass.as_type(pass.incoming(), x.type()));
  }

  pass.give(gradient_of(options.bias), products[0].second);
  const bool passes_norm = options.norm && (x.grad() || options.norm->grad());
  if (passes_norm) input.set_grad(pass.scratch(x.type(), x.shape()));
  bool adds = pass.adds() && !passes_norm;
  for (const auto& [weights, slopes] : products) {
    pass.give_product(weights.grad(), as_matrix(pass, slopes).transpose(), as_matrix(pass, input),
                      1, pass.adds());
    if (input.grad()) {
      const bool is_vector = x.rank() == 1;
      pass.give_product(is_vector ? input.grad()->view({1, x.size(0)}) : input.grad(),
                        is_vector ? as_matrix(pass, slopes) : slopes, weights, 1, adds);
    }
    adds = true;
  }
  if (passes_norm)
    rms_norm(x, {.gamma = options.norm, .eps = options.eps, .into = pass.into(input)}, update);
}

void bias_activation(const Tensor& x, const Tensor& bias, Activation activation, const Into& into,
                     Update update) {
  const Checker check("bias_activation's backward pass", "x", x);
  const BackwardPass pass(check.op(), x, into, x.shape(), update);
  check.alike_or_f32("bias", bias, bias.shape());
  if (broadcast(x.shape(), bias.shape()) != x.shape())
    check.mismatch("bias", bias, "the bias must broadcast to x");
  pass.check_gradients({x, bias});
  const std::optional<Tensor>& dx = x.grad();
  const Tensor slopes = dx && !pass.adds() ? *dx : pass.scratch(x.type(), x.shape());
  map(
      {x, bias, pass.incoming()},
      [&](const Vals<f32>& in) { return in[2] * kernels::slope_of(activation, in[0] + in[1]); },
      pass.into(slopes));
  if (pass.adds()) pass.give(dx, slopes);
  pass.give(bias.grad(), slopes);
}

}  // namespace ptxgen::ops::backward
