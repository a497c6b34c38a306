#include <algorithm>
#include <ptxgen/ops/tuning.hpp>

#include "attention_checks.hpp"
#include "dispatch.hpp"
#include "hook_operands.hpp"
#include "output.hpp"

namespace ptxgen::ops {
namespace {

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
  const auto suited = [&](const Tensor& given) {
    return suits(given) ? given : copies.emplace_back(copy(given, {.stream = stream}));
  };
  kernels::AttentionCall call =
      tensors.call({suited(q), suited(k), suited(v), output.target()}, copies);
  if (log_sum_exp) call.log_sum_exp = log_sum_exp->target().span();
  call.inputs = hooked.operands;
  kernels::AttentionSpec spec = tensors.spec();
  spec.score_mod = hooked.trace<kernels::ScoreMod>(options.score_mod, device);
  spec.mask_mod = hooked.trace<kernels::MaskMod>(options.mask_mod, device);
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
