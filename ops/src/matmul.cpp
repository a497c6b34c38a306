#include <ptxgen/ops/tuning.hpp>

#include "dispatch.hpp"
#include "hook_operands.hpp"
#include "matrices.hpp"

namespace ptxgen::ops {
namespace {

/// The same matrices, as aligned as the length of their rows allows. Alignment picks the kernel,
/// and so must not be left to where a batch happens to lie.
Matrices realigned(const Matrices& matrices, const std::optional<Stream>& stream) {
  const Tensor& stored = matrices.stored;
  const Tensor distinct = stored.stride(0) == 0 ? stored.slice(0, 0, 1) : stored;
  if (stored.size(2) * size_of(stored.type()) % 16 != 0 || has_aligned_rows(distinct))
    return matrices;
  return {copy(distinct, {.stream = stream}).broadcast_to(stored.shape()), matrices.is_transposed};
}

Shape leading_axes(const Tensor& tensor) {
  return {tensor.shape().begin(), tensor.shape().end() - 2};
}

/// The matrices, repeated along those leading axes.
Tensor spread(const Tensor& matrices, Shape shape) {
  if (shape == leading_axes(matrices)) return matrices;
  shape.insert(shape.end(), {matrices.size(-2), matrices.size(-1)});
  return matrices.broadcast_to(shape);
}

}  // namespace

Shape declared::Matmul::result_shape(const Tensor& a, const Tensor& b) {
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

Tensor matmul(const Tensor& a, const Tensor& b, const MatmulOptions& options) {
  Dispatch dispatch(declared::Matmul(), options, a, b);
  if (std::optional<Tensor> result = dispatch.replay()) return std::move(*result);

  const Checker check("matmul", "a", a);
  check.alike("b", b);
  if (a.rank() == 0 || b.rank() == 0) check.mismatch("b", b, "each must have at least one axis");
  const Tensor left = a.rank() == 1 ? a.view({1, a.size(0)}) : a;
  const Tensor right = b.rank() == 1 ? b.view({b.size(0), 1}) : b;
  const s64 m = left.size(-2);
  const s64 n = right.size(-1);
  const s64 k = left.size(-1);
  if (right.size(-2) != k)
    check.mismatch("b", b, "the columns of a must be as many as the rows of b");
  const std::optional<Shape> leading = broadcast(leading_axes(left), leading_axes(right));
  if (!leading) check.mismatch("b", b, "their leading axes do not broadcast");
  const Shape shape = declared::Matmul::result_shape(a, b);
  check.alike_or_f32("bias", options.bias, {n});
  check.alike_or_f32("residual", options.residual, shape);
  check.alike_or_f32("out", options.into.out, shape);
  const HookOperands hooked(check, options.inputs, options.epilogue != nullptr);

  // With one b for the whole batch, the rows of a make one tall matrix, unless a hook counts them.
  const bool is_tall = count_of(leading_axes(right)) == 1 && !options.epilogue;
  const s64 batch = is_tall ? 1 : count_of(*leading);
  const s64 rows = is_tall ? count_of(*leading) * m : m;
  const Type type = options.into.out ? options.into.out->type() : a.type();
  const Output output(a.device(), type, shape, options.into, [&](const Tensor& out) {
    const std::optional<Tensor> viewed = out.try_view({batch, rows, n});
    return is_row_major(viewed) && !may_overlap(out, a) && !may_overlap(out, b) &&
           is_apart_from_all(out, options.inputs) &&
           !(options.bias && may_overlap(out, *options.bias)) &&
           !(options.residual && may_overlap(out, *options.residual) &&
             !are_same_elements(out, *options.residual));
  });
  if (count_of(shape) == 0) return output.finish();

  const std::optional<Stream>& stream = options.into.stream;
  const Tensor all_left = spread(left, *leading);
  const Matrices lhs = options.batch_invariant
                           ? realigned(as_row_major(all_left, {batch, rows, k}, stream), stream)
                           : as_matrices(all_left, {batch, rows, k}, stream);
  const Matrices as_given =
      as_matrices(is_tall ? right : spread(right, *leading), {batch, k, n}, stream);
  const Matrices rhs = options.batch_invariant ? realigned(as_given, stream) : as_given;
  const std::optional<Matrices> residual =
      options.residual ? std::optional(as_row_major(*options.residual, {batch, rows, n}, stream))
                       : std::nullopt;
  const std::optional<Tensor> bias =
      options.bias ? std::optional(as_rows(*options.bias, {n}, stream)) : std::nullopt;
  const kernels::GemmCall call{lhs.operand(),
                               rhs.operand(),
                               Matrices{output.target().view({batch, rows, n}), false}.operand(),
                               bias ? bias->span() : DeviceSpan{},
                               rows,
                               n,
                               k,
                               batch,
                               options.alpha,
                               0,
                               residual ? residual->operand() : kernels::GemmOperand{},
                               hooked.operands};
  const kernels::GemmSpec spec{
      .type = a.type(),
      .output = type,
      .trans_a = lhs.is_transposed,
      .trans_b = rhs.is_transposed,
      .bias = bias.has_value(),
      .activation = options.activation,
      .bias_type = bias ? std::optional(bias->type()) : std::nullopt,
      .residual = residual ? std::optional(residual->stored.type()) : std::nullopt,
      .batch_invariant = options.batch_invariant,
      .epilogue = hooked.trace<kernels::GemmEpilogue>(options.epilogue, a.device())};
  dispatch.launch(kernels::gemm, fit_tuned(spec, call, a.device()), call, output.target());
  return output.finish();
}

}  // namespace ptxgen::ops
