#include <fmt/format.h>

#include <ptxgen/ops/tuning.hpp>

#include "dispatch.hpp"
#include "output.hpp"

namespace ptxgen::ops {
namespace {

Shape with_four_axes(Shape shape) {
  shape.insert(shape.begin(), 4 - shape.size(), 1);
  return shape;
}

kernels::AttentionOperand operand_of(const Tensor& tensor) {
  return {tensor.span(), {{tensor.stride(0), tensor.stride(1), tensor.stride(2)}}};
}

void check_shapes(const Checker& check, const Tensor& k, const Tensor& v,
                  const AttentionOptions& options) {
  const Tensor& q = check.first();
  if (q.rank() < 2 || q.rank() > 4)
    check.mismatch("q", q,
                   "it must be [batch, heads, positions, head_dim], or the last 2 or 3 of those");
  check.alike("k", k);
  if (k.rank() != (options.block_table ? 4 : q.rank()))
    check.mismatch(
        "k", k,
        options.block_table ? "a pool of pages has four axes" : "they must have the same rank");
  check.exactly("v", v, k.shape());
  const Shape of_q = with_four_axes(q.shape());
  const Shape of_k = with_four_axes(k.shape());
  if (of_k[3] != of_q[3]) check.mismatch("k", k, "their head dimensions differ");
  if (of_k[1] == 0 ? of_q[1] != 0 : of_q[1] % of_k[1] != 0)
    check.mismatch("k", k, "the heads of k must divide those of q");
  if (!options.block_table && of_k[0] != of_q[0]) check.mismatch("k", k, "their batches differ");

  check.exactly("out", options.into.out, q.shape());
  check.exactly("key_lengths", options.key_lengths, {of_q[0]}, Type::S32);
  check.exactly("log_sum_exp", options.log_sum_exp, {q.shape().begin(), q.shape().end() - 1},
                Type::F32);
  if (options.block_table) {
    const s64 pages = options.block_table->rank() == 2 ? options.block_table->size(1) : 1;
    check.exactly("block_table", options.block_table, {of_q[0], pages}, Type::S32);
    if (!has_rows(options.block_table))
      check.mismatch("block_table", *options.block_table,
                     "each row of the table must be contiguous");
    if (of_k[2] < 1 || of_k[2] > INT32_MAX)
      check.mismatch("k", k, "a page holds from 1 to 2^31 - 1 keys");
  }
}

DeviceSpan dense_span(std::string_view name, const std::optional<Tensor>& tensor) {
  if (tensor && !tensor->is_contiguous())
    throw ShapeError(fmt::format("attention: {} must be contiguous, and has strides {}", name,
                                 text_of(tensor->strides())));
  return tensor ? tensor->span() : DeviceSpan{};
}

}  // namespace

Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v,
                 const AttentionOptions& options) {
  Dispatch dispatch(options.into,
                    {kAttention, options.causal, options.scale.has_value(),
                     bits_of(options.scale.value_or(0)), static_cast<u64>(options.window)},
                    {&q, &k, &v, pointer_to(options.key_lengths), pointer_to(options.block_table),
                     pointer_to(options.log_sum_exp), pointer_to(options.into.out)});
  if (std::optional<Tensor> result = dispatch.replay()) return std::move(*result);

  check_shapes(Checker("attention", "q", q), k, v, options);
  const Device& device = q.device();
  const Shape of_q = with_four_axes(q.shape());
  const Shape of_k = with_four_axes(k.shape());
  const Output output(device, q.type(), q.shape(), options.into, [&](const Tensor& out) {
    return has_rows(out) && !may_overlap(out, q) && !may_overlap(out, k) && !may_overlap(out, v);
  });
  if (q.count() == 0) return output.finish();

  const std::optional<Stream>& stream = options.into.stream;
  const std::array inputs{as_rows(q, of_q, stream), as_rows(k, of_k, stream),
                          as_rows(v, of_k, stream)};
  const bool is_paged = options.block_table.has_value();
  const kernels::AttentionCall call{
      .q = operand_of(inputs[0]),
      .k = operand_of(inputs[1]),
      .v = operand_of(inputs[2]),
      .o = operand_of(seen_as(output.target(), of_q).value()),
      .batch = of_q[0],
      .heads = of_q[1],
      .kv_heads = of_k[1],
      .queries = of_q[2],
      .keys = is_paged ? options.block_table->size(1) * of_k[2] : of_k[2],
      .scale = options.scale,
      .window = options.window,
      .key_lengths = dense_span("key_lengths", options.key_lengths),
      .block_table = is_paged ? options.block_table->span() : DeviceSpan{},
      .table_stride = is_paged ? options.block_table->stride(0) : 0,
      .pages = is_paged ? of_k[0] : 0,
      .log_sum_exp = dense_span("log_sum_exp", options.log_sum_exp)};
  const kernels::AttentionSpec spec{q.type(), static_cast<int>(std::min<s64>(of_q[3], INT32_MAX)),
                                    options.causal, is_paged ? static_cast<int>(of_k[2]) : 0};
  dispatch.launch(kernels::attention, fit_tuned(spec, call, device), call, output.target());
  return output.finish();
}

}  // namespace ptxgen::ops
