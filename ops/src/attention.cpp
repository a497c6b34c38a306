#include <fmt/format.h>

#include <algorithm>
#include <ptxgen/ops/tuning.hpp>

#include "attention_checks.hpp"
#include "dispatch.hpp"
#include "hook_operands.hpp"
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

Tensor attend(Dispatch& dispatch, const AttentionTensors& tensors) {
  const auto& [q, k, v, options, query_offsets, key_offsets] = tensors;
  const Tensor* key_lengths = pointer_to(options.key_lengths);
  const Tensor* table = pointer_to(options.block_table);
  const std::array read{&q,
                        &k,
                        &v,
                        key_lengths,
                        table,
                        pointer_to(options.mask),
                        pointer_to(options.sinks),
                        query_offsets,
                        key_offsets};
  const bool has_hooks = options.score_mod || options.mask_mod;
  const Device& device = q.device();
  // Indices are no part of a signature, so a replay needs their check too.
  const bool reads_indices = (key_lengths != nullptr || table != nullptr || tensors.is_packed()) &&
                             can_read_indices(device);
  if (reads_indices) {
    tensors.check_shapes();
    tensors.check_indices();
  }
  if (std::optional<Tensor> result = dispatch.replay()) return std::move(*result);

  if (!reads_indices) tensors.check_shapes();
  const HookOperands hooked(Checker(tensors.op(), "q", q), options.inputs, has_hooks);
  const auto is_apart = [&](const Tensor& written) {
    return is_apart_from_all(written, tensors.options.inputs) &&
           std::none_of(read.begin(), read.end(), [&](const Tensor* input) {
             return input != nullptr && may_overlap(written, *input);
           });
  };
  // Alignment picks the kernel, so with batch_invariant it is not left to where a batch lies.
  const auto suits = [is_invariant = options.batch_invariant](const Tensor& tensor) {
    return is_invariant ? has_aligned_rows(tensor) : has_rows(tensor);
  };
  const Output output(device, q.type(), tensors.result_shape(), options.into,
                      [&](const Tensor& out) { return suits(out) && is_apart(out); });
  const Shape of_q = tensors.in_order(q.shape());
  const Shape of_k = tensors.in_order(k.shape());
  if (of_q[0] == 0 || of_q[1] == 0 || of_q[2] == 0 || (of_q[3] == 0 && v.size(-1) == 0))
    return output.finish();
  if (v.size(-1) == 0) Checker(tensors.op(), "q", q).mismatch("v", v, "its rows are empty");

  const std::optional<Stream>& stream = options.into.stream;
  std::optional<Output> log_sum_exp;
  if (options.log_sum_exp) {
    log_sum_exp.emplace(device, Type::F32, options.log_sum_exp->shape(),
                        Into{options.log_sum_exp, stream},
                        [&](const Tensor& out) { return out.is_contiguous() && is_apart(out); });
  }
  std::vector<Tensor> copies;
  const auto operand_of = [&](const Tensor& given) {
    const Tensor& tensor =
        suits(given) ? given : copies.emplace_back(copy(given, {.stream = stream}));
    const Shape strides = tensors.in_order(tensor.strides(), 0);
    return kernels::AttentionOperand{tensor.span(), {{strides[0], strides[1], strides[2]}}};
  };
  const std::optional<Tensor> sinks =
      options.sinks ? std::optional(as_rows(*options.sinks, {of_q[1]}, stream)) : std::nullopt;
  const bool is_paged = table != nullptr;
  const kernels::AttentionCall call{
      .q = operand_of(q),
      .k = operand_of(k),
      .v = operand_of(v),
      .o = operand_of(output.target()),
      .batch = tensors.is_packed() ? query_offsets->count() - 1 : of_q[0],
      .heads = of_q[1],
      .kv_heads = of_k[1],
      .queries = of_q[2],
      .keys = is_paged ? table->size(1) * of_k[2] : of_k[2],
      .scale = options.scale,
      .window = options.window,
      .key_lengths = dense_span(tensors, "key_lengths", key_lengths),
      .block_table = is_paged ? table->span() : DeviceSpan{},
      .table_stride = is_paged ? table->stride(0) : 0,
      .pages = is_paged ? of_k[0] : 0,
      .log_sum_exp = log_sum_exp ? log_sum_exp->target().span() : DeviceSpan{},
      .softcap = options.softcap.value_or(0),
      .mask = mask_of(tensors),
      .sinks = sinks ? sinks->span() : DeviceSpan{},
      .query_offsets = dense_span(tensors, "query_offsets", query_offsets),
      .key_offsets = dense_span(tensors, "key_offsets", key_offsets),
      .inputs = hooked.operands};
  const kernels::AttentionSpec spec{
      .type = q.type(),
      .head_dim = narrowed(q.size(-1)),
      .causal = options.causal,
      .page_size = is_paged ? static_cast<int>(of_k[2]) : 0,
      .value_dim = v.size(-1) != of_q[3] ? narrowed(v.size(-1)) : 0,
      .batch_invariant = options.batch_invariant,
      .score_mod = hooked.trace<kernels::ScoreMod>(options.score_mod, device),
      .mask_mod = hooked.trace<kernels::MaskMod>(options.mask_mod, device),
      .cache = k.type() != q.type() ? std::optional(k.type()) : std::nullopt};
  dispatch.launch(kernels::attention, fit_tuned(spec, call, device), call, output.target());
  if (log_sum_exp) log_sum_exp->finish();
  return output.finish();
}

}  // namespace

Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v,
                 const AttentionOptions& options) {
  Dispatch dispatch(declared::Attention(), options, q, k, v);
  return attend(dispatch, {q, k, v, options});
}

Tensor packed_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                        const Tensor& query_offsets, const Tensor& key_offsets,
                        const AttentionOptions& options) {
  if (options.key_lengths || options.block_table || options.mask)
    throw ArgumentError("packed_attention takes no key_lengths, block_table or mask");
  Dispatch dispatch(declared::PackedAttention(), options, q, k, v, query_offsets, key_offsets);
  return attend(dispatch, {q, k, v, options, &query_offsets, &key_offsets});
}

}  // namespace ptxgen::ops
