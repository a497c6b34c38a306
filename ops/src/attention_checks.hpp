#pragma once

#include "checks.hpp"

namespace ptxgen::ops {

/// A call of attention() or packed_attention(), as its caller made it.
struct AttentionTensors {
  const Tensor& q;
  const Tensor& k;
  const Tensor& v;
  const AttentionOptions& options;
  /// Null unless the sequences are packed.
  const Tensor* query_offsets = nullptr;
  const Tensor* key_offsets = nullptr;

  bool is_packed() const { return query_offsets != nullptr; }
  std::string_view op() const { return is_packed() ? "packed_attention" : "attention"; }
  /// The sizes or strides of q, k, v or the result, as [batch, heads, positions, head_dim].
  Shape in_order(Shape axes, s64 absent = 1) const;
  Shape result_shape() const;
  /// That of q, with the keys as its last axis.
  Shape scores_shape() const;

  /// The kernel's spec and call, but for the hooks and the log-sum-exp. The four arrays stand for
  /// q, k, v and the result, and have contiguous rows. Copies that the call points to are added to
  /// `kept`.
  kernels::AttentionSpec spec() const;
  kernels::AttentionCall call(const std::array<Tensor, 4>& arrays, std::vector<Tensor>& kept) const;
  kernels::AttentionOperand operand_of(const Tensor& array) const;

  void check_shapes() const;
  /// Names a bad length, page number or offset, for tensors that the host can read without waiting.
  /// On a GPU the kernel checks each before it uses it, and traps.
  void check_indices() const;
};

}  // namespace ptxgen::ops
