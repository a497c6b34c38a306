#include <ptxgen/ops/tuning.hpp>

#include "dispatch.hpp"
#include "output.hpp"

namespace ptxgen::ops {
namespace {

/// A [batch, rows, cols] tensor as GEMM takes it.
struct Matrices {
  Tensor stored;
  bool is_transposed;

  kernels::GemmOperand operand() const {
    return {stored.span(), stored.stride(1), stored.stride(0)};
  }
};

bool is_row_major(const std::optional<Tensor>& matrices) {
  return has_rows(matrices) && (matrices->size(1) <= 1 || matrices->stride(1) >= matrices->size(2));
}

/// Copies only if neither layout fits, or the batch's axes cannot be joined.
Matrices as_matrices(const Tensor& tensor, const Shape& shape,
                     const std::optional<Stream>& stream) {
  if (const std::optional<Tensor> viewed = tensor.try_view(shape)) {
    if (is_row_major(viewed)) return {*viewed, false};
    if (is_row_major(viewed->transpose())) return {viewed->transpose(), true};
  }
  return {copy(tensor, {.stream = stream}).view(shape), false};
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

Tensor matmul(const Tensor& a, const Tensor& b, const MatmulOptions& options) {
  Dispatch dispatch(options.into,
                    {kMatmul, static_cast<u64>(options.activation), bits_of(options.alpha)},
                    {&a, &b, pointer_to(options.bias), pointer_to(options.into.out)});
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
  Shape shape = *leading;
  if (a.rank() > 1) shape.push_back(m);
  if (b.rank() > 1) shape.push_back(n);
  check.exactly("bias", options.bias, {n});
  check.exactly("out", options.into.out, shape);

  // With one b for the whole batch, the rows of a make one tall matrix.
  const bool is_tall = count_of(leading_axes(right)) == 1;
  const s64 batch = is_tall ? 1 : count_of(*leading);
  const s64 rows = is_tall ? count_of(*leading) * m : m;
  const Output output(a.device(), a.type(), shape, options.into, [&](const Tensor& out) {
    const std::optional<Tensor> viewed = out.try_view({batch, rows, n});
    return is_row_major(viewed) && !may_overlap(out, a) && !may_overlap(out, b) &&
           !(options.bias && may_overlap(out, *options.bias));
  });
  if (count_of(shape) == 0) return output.finish();

  const std::optional<Stream>& stream = options.into.stream;
  const Matrices lhs = as_matrices(spread(left, *leading), {batch, rows, k}, stream);
  const Matrices rhs =
      as_matrices(is_tall ? right : spread(right, *leading), {batch, k, n}, stream);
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
                               options.alpha};
  const kernels::GemmSpec spec{
      a.type(), {}, lhs.is_transposed, rhs.is_transposed, bias.has_value(), options.activation};
  dispatch.launch(kernels::gemm, fit_tuned(spec, call, a.device()), call, output.target());
  return output.finish();
}

}  // namespace ptxgen::ops
