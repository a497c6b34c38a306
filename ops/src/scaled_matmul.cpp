#include <fmt/format.h>

#include "dispatch.hpp"
#include "matrices.hpp"

namespace ptxgen::ops {
namespace {

using kernels::GemmScaling;

GemmScaling scaling_of(const Checker& check, const Tensor& a_scale, const Tensor& b_scale, s64 n) {
  check.alike("a_scale", a_scale, Type::F32);
  check.alike("b_scale", b_scale, Type::F32);
  const s64 m = check.first().size(0);
  const s64 blocks = ceil_div<s64>(check.first().size(1), kernels::kScaleBlock);
  const auto is_one_or = [](const Tensor& scale, const Shape& shape) {
    return scale.count() == 1 || scale.shape() == shape;
  };
  if (is_one_or(a_scale, {m, 1}) && is_one_or(b_scale, {1, n})) return GemmScaling::Outer;
  const Shape of_a{m, blocks};
  const Shape of_b{blocks, ceil_div<s64>(n, kernels::kScaleBlock)};
  if (a_scale.shape() == of_a && b_scale.shape() == of_b) return GemmScaling::Blocks;
  throw ShapeError(fmt::format(
      "scaled_matmul: the scales have shapes {} and {}, and must be [1] and [1], or [{}, 1] and "
      "[1, {}], or {} and {}",
      text_of(a_scale.shape()), text_of(b_scale.shape()), m, n, text_of(of_a), text_of(of_b)));
}

kernels::GemmScale operand_of(const Tensor& scale) {
  if (scale.count() == 1) return {scale.span()};
  const auto stride = [&](int axis) { return scale.size(axis) > 1 ? scale.stride(axis) : 0; };
  return {scale.span(), {stride(0), stride(1)}};
}

}  // namespace

Tensor scaled_matmul(const Tensor& a, const Tensor& b, const Tensor& a_scale, const Tensor& b_scale,
                     const ScaledMatmulOptions& options) {
  Dispatch dispatch(declared::ScaledMatmul(), options, a, b, a_scale, b_scale);
  if (std::optional<Tensor> result = dispatch.replay()) return std::move(*result);

  const Checker check("scaled_matmul", "a", a, Checker::First::Any);
  check.same_device("b", b);
  if (!is_fp8(a.type()) || !is_fp8(b.type())) {
    throw ArgumentError(fmt::format("scaled_matmul: a and b must be e4m3 or e5m2, not {} and {}",
                                    name_of(a.type()), name_of(b.type())));
  }
  if (a.rank() != 2 || b.rank() != 2 || a.size(1) != b.size(0))
    check.mismatch("b", b, "they must be [m, k] and [k, n]");
  const s64 m = a.size(0);
  const s64 n = b.size(1);
  const s64 k = a.size(1);
  const GemmScaling scaling = scaling_of(check, a_scale, b_scale, n);
  for (const auto& [name, tensor, shape] :
       {std::tuple("bias", options.bias, Shape{n}), {"out", options.into.out, Shape{m, n}}}) {
    if (!tensor) continue;
    check.any_float(name, *tensor);
    check.shaped(name, *tensor, shape);
  }

  const Type type = options.into.out ? options.into.out->type() : Type::BF16;
  const Output output(a.device(), type, {m, n}, options.into, [&](const Tensor& out) {
    return is_row_major(out.try_view({1, m, n})) &&
           is_apart_from_all(out, {a, b, a_scale, b_scale, options.bias.value_or(a)});
  });
  if (m * n == 0) return output.finish();

  const std::optional<Stream>& stream = options.into.stream;
  const Matrices lhs = as_row_major(a, {1, m, k}, stream);
  const Matrices rhs = as_row_major(b.transpose(), {1, n, k}, stream);
  const std::optional<Tensor> bias =
      options.bias ? std::optional(as_dense(*options.bias, stream)) : std::nullopt;
  const kernels::GemmCall call{.a = lhs.operand(),
                               .b = rhs.operand(),
                               .c = Matrices{output.target().view({1, m, n}), false}.operand(),
                               .bias = bias ? bias->span() : DeviceSpan{},
                               .m = m,
                               .n = n,
                               .k = k,
                               .a_scale = operand_of(a_scale),
                               .b_scale = operand_of(b_scale)};
  const kernels::GemmSpec spec{.type = a.type(),
                               .output = type,
                               .trans_b = true,
                               .bias = bias.has_value(),
                               .bias_type = bias ? std::optional(bias->type()) : std::nullopt,
                               .b_type = b.type(),
                               .scaling = scaling};
  dispatch.launch(kernels::gemm, fit(spec, call, a.device().processors(), a.device().target()),
                  call, output.target());
  return output.finish();
}

}  // namespace ptxgen::ops
