// What linear() and project_qkv() share: the way from x and some weights to a linear kernel.
#pragma once

#include "dispatch.hpp"
#include "hook_operands.hpp"
#include "output.hpp"

namespace ptxgen::ops {

/// Throws unless the weights are [features, depth] for the checker's first tensor, x.
void check_weights(const Checker& check, std::string_view name, const Weights& weights);
/// Whether one launch can multiply both. As a gate and its `up`, they need one format too.
bool can_share_launch(const Weights& one, const Weights& other);

/// x, [tokens, depth], after a prologue and in the order of some weights. It is x itself if there
/// is neither.
Tensor prepared(const Tensor& x, const kernels::LinearPrologue& prologue, const Weights& weights,
                const HookOperands& hooked, const std::optional<Stream>& stream);

/// One launch of a linear kernel, put together a part at a time.
class Projection {
 public:
  /// The spec has all that is not x's or a part's.
  Projection(Tensor x, kernels::LinearSpec spec, const HookOperands& hooked,
             std::optional<Stream> stream);

  /// The part has its hooks. `out` is [rows, features], with contiguous rows.
  void add(kernels::LinearSpec::Part part, const Weights& weights, const std::optional<Weights>& up,
           const std::optional<Tensor>& bias, const Tensor& out);
  void add_residual(const Tensor& residual);
  /// The prologue gets a launch of its own if it would cost too much in this one.
  void launch(Dispatch& dispatch, const Tensor& result);

 private:
  kernels::RowOperand rows_of(const Tensor& matrix);
  kernels::RowOperand operand_of(const Weights& weights);

  Tensor x_;
  kernels::LinearSpec spec_;
  const HookOperands& hooked_;
  std::optional<Stream> stream_;
  kernels::LinearCall call_;
  std::optional<Weights> first_;
  std::vector<Tensor> kept_;
};

}  // namespace ptxgen::ops
