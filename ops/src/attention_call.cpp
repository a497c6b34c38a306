// A caller's tensors as attention's kernels take them.
#include <fmt/format.h>

#include "attention_checks.hpp"
#include "dispatch.hpp"
#include "output.hpp"

namespace ptxgen::ops {
namespace {

DeviceSpan dense_span(const AttentionTensors& call, std::string_view name, const Tensor* tensor) {
  if (tensor == nullptr) return {};
  if (!tensor->is_contiguous())
    throw ShapeError(fmt::format("{}: {} must be contiguous, and has strides {}", call.op(), name,
                                 text_of(tensor->strides())));
  return tensor->span();
}

kernels::AttentionMask mask_of(const AttentionTensors& call) {
  if (!call.options.mask || call.options.mask->count() == 0) return {};
  const Tensor& mask = *call.options.mask;
  const Shape strides = call.in_order(mask.broadcast_to(call.scores_shape()).strides(), 0);
  const Type type = size_of(mask.type()) == 1 ? Type::U8 : mask.type();
  DeviceSpan data = mask.span();
  data.element = type;
  return {data, type, {strides[0], strides[1], strides[2], strides[3]}};
}

}  // namespace

kernels::AttentionSpec AttentionTensors::spec() const {
  return {.type = q.type(),
          .head_dim = narrowed(q.size(-1)),
          .causal = options.causal,
          .page_size = options.block_table ? static_cast<int>(in_order(k.shape())[2]) : 0,
          .value_dim = v.size(-1) != q.size(-1) ? narrowed(v.size(-1)) : 0,
          .batch_invariant = options.batch_invariant,
          .cache = k.type() != q.type() ? std::optional(k.type()) : std::nullopt};
}

kernels::AttentionOperand AttentionTensors::operand_of(const Tensor& array) const {
  const Shape strides = in_order(array.strides(), 0);
  return {array.span(), {{strides[0], strides[1], strides[2]}}};
}

kernels::AttentionCall AttentionTensors::call(const std::array<Tensor, 4>& arrays,
                                              std::vector<Tensor>& kept) const {
  const Shape of_q = in_order(q.shape());
  const Shape of_k = in_order(k.shape());
  const Tensor* table = pointer_to(options.block_table);
  const bool is_paged = table != nullptr;
  return {
      .q = operand_of(arrays[0]),
      .k = operand_of(arrays[1]),
      .v = operand_of(arrays[2]),
      .o = operand_of(arrays[3]),
      .batch = is_packed() ? query_offsets->count() - 1 : of_q[0],
      .heads = of_q[1],
      .kv_heads = of_k[1],
      .queries = of_q[2],
      .keys = is_paged ? table->size(1) * of_k[2] : of_k[2],
      .scale = options.scale,
      .window = options.window,
      .key_lengths = dense_span(*this, "key_lengths", pointer_to(options.key_lengths)),
      .block_table = is_paged ? table->span() : DeviceSpan{},
      .table_stride = is_paged ? table->stride(0) : 0,
      .pages = is_paged ? of_k[0] : 0,
      .softcap = options.softcap.value_or(0),
      .mask = mask_of(*this),
      .sinks =
          options.sinks
              ? kept.emplace_back(as_rows(*options.sinks, {of_q[1]}, options.into.stream)).span()
              : DeviceSpan{},
      .query_offsets = dense_span(*this, "query_offsets", query_offsets),
      .key_offsets = dense_span(*this, "key_offsets", key_offsets)};
}

}  // namespace ptxgen::ops
