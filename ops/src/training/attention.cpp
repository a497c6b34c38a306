#include <fmt/format.h>

#include <cmath>

#include "attention_checks.hpp"
#include "training/work.hpp"

namespace ptxgen::ops::backward {
namespace {

/// A stride that is never taken must not spoil the alignment.
kernels::AttentionOperand operand_of(const AttentionTensors& tensors, const Tensor& array) {
  kernels::AttentionOperand operand = tensors.operand_of(array);
  const Shape sizes = tensors.in_order(array.shape());
  for (std::size_t axis = 0; axis < 3; ++axis)
    operand.strides.value()[axis] *= sizes[axis] > 1 ? 1 : 0;
  return operand;
}

/// A sink takes weight from the keys, and gives nothing for it.
void give_sinks(const BackwardPass& pass, const AttentionTensors& tensors, const Tensor& o,
                const Tensor& levels) {
  const Tensor& sinks = tensors.options.sinks.value();
  const Tensor products = pass.mapped(Type::F32, o.shape(), {o, pass.incoming()},
                                      [](const Vals<f32>& in) { return in[0] * in[1]; });
  Shape of_rows = o.shape();
  of_rows.back() = 1;
  const Tensor sums = pass.sum_to(products, of_rows).select(-1, 0);
  const Shape by_head = levels.rank() == 1 ? Shape{1} : Shape{sinks.count(), 1};
  std::vector inputs{tensors.is_packed() ? sums.transpose() : sums, levels, sinks.view(by_head)};
  if (levels.grad()) inputs.push_back(*levels.grad());
  const Tensor terms = pass.mapped(Type::F32, levels.shape(), inputs, [](const Vals<f32>& in) {
    const Val<f32> weight = select(in[2] == -INFINITY, 0.0F, exp_approx(in[2] - in[1]));
    return weight * (in.size() == 4 ? in[3] - in[0] : -in[0]);
  });
  pass.give(sinks.grad(), pass.sum_to(terms, by_head).view(sinks.shape()));
}

void differentiate(const AttentionTensors& tensors, Update update) {
  const Tensor& q = tensors.q;
  const Tensor& k = tensors.k;
  const Tensor& v = tensors.v;
  const AttentionOptions& options = tensors.options;
  const std::string op = fmt::format("{}'s backward pass", tensors.op());
  tensors.check_shapes();
  if (can_read_indices(q.device())) tensors.check_indices();
  const BackwardPass pass(op, q, options.into, tensors.result_shape(), update);
  pass.refuse_derivative("a hook", options.score_mod || options.mask_mod);
  pass.refuse_derivative("a paged or fp8 cache", options.block_table || k.type() != q.type());
  pass.refuse_derivative("the mask", gradient_of(options.mask).has_value());
  if (!options.log_sum_exp)
    throw ArgumentError(op + " needs the log_sum_exp that the forward call wrote");
  pass.check_gradients({q, k, v, options.sinks});
  if (gradient_of(options.sinks)) give_sinks(pass, tensors, pass.result(), *options.log_sum_exp);

  // No block takes the rows past a sequence's end, so those are cleared first.
  const bool is_empty = q.count() == 0 || k.count() == 0;
  const bool adds = pass.adds() || is_empty || tensors.is_packed() || options.key_lengths;
  std::array<std::optional<BackwardPass::Target>, 3> targets;
  auto target = targets.begin();
  for (const Tensor* input : {&q, &k, &v}) {
    if (const std::optional<Tensor>& gradient = input->grad()) {
      target->emplace(pass, *gradient, has_aligned_rows(*gradient));
      if (adds && !pass.adds()) pass.fill(target->value().tensor(), 0);
    }
    ++target;
  }

  if (!is_empty) {
    std::vector<Tensor> kept;
    const auto aligned = [&](const Tensor& given) {
      return has_aligned_rows(given)
                 ? given
                 : kept.emplace_back(copy(given.on(pass.device()), {.stream = pass.stream()}));
    };
    const auto dense = [&](const Tensor& given) {
      return kept.emplace_back(as_dense(given.on(pass.device()), pass.stream())).span();
    };
    const auto gradient = [&](std::size_t which) {
      return targets[which] ? operand_of(tensors, targets[which]->tensor())
                            : kernels::AttentionOperand{};
    };
    const std::optional<Tensor>& dlse = options.log_sum_exp->grad();
    kernels::AttentionBackwardCall call{
        tensors.call({aligned(q), aligned(k), aligned(v), aligned(pass.incoming())}, kept),
        operand_of(tensors, aligned(pass.result())),
        gradient(0),
        gradient(1),
        gradient(2),
        dense(*options.log_sum_exp),
        dlse ? dense(*dlse) : DeviceSpan{}};
    call.statistics = kept.emplace_back(pass.scratch(Type::F32, {call.statistics_count()})).span();
    for (const auto& spec :
         kernels::backward_passes(tensors.spec(), call, adds, pass.device().target()))
      pass.launch(spec, arguments(spec, call));
  }
  for (const std::optional<BackwardPass::Target>& each : targets) {
    if (each) each->finish();
  }
}

}  // namespace

void attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options,
               Update update) {
  differentiate({q, k, v, options}, update);
}

void packed_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                      const Tensor& query_offsets, const Tensor& key_offsets,
                      const AttentionOptions& options, Update update) {
  differentiate({q, k, v, options, &query_offsets, &key_offsets}, update);
}

}  // namespace ptxgen::ops::backward
