// Bridges between the tensors that callers have and the layouts that kernels need.
#pragma once

#include "checks.hpp"

namespace ptxgen::ops {

/// Throws ShapeError if two of its elements may be the same memory.
void require_distinct_elements(std::string_view what, const Tensor& tensor);

/// A tensor for work on that stream, or else on the default one.
Tensor make_tensor(const Device& device, Type type, Shape shape,
                   const std::optional<Stream>& stream);

/// As Tensor::try_view(), but with nothing made if the tensor has that shape already.
std::optional<Tensor> seen_as(const Tensor& tensor, const Shape& shape);
/// The tensor as `shape`, with its last axis contiguous: a view if that can be, else of a copy.
Tensor as_rows(const Tensor& tensor, const Shape& shape, const std::optional<Stream>& stream);

/// The same with every row at a multiple of 16 bytes, if the rows' length allows that.
Tensor as_aligned_rows(const Tensor& tensor, const Shape& shape,
                       const std::optional<Stream>& stream);
/// The tensor itself if it is row-major with no gaps, and otherwise such a copy.
Tensor as_dense(const Tensor& tensor, const std::optional<Stream>& stream);

/// A matrix whose last axis is contiguous.
kernels::RowOperand row_operand(const Tensor& matrix);
/// A size that a spec holds. One too large for it stays too large for the kernel.
inline int narrowed(s64 size) { return static_cast<int>(std::min<s64>(size, INT32_MAX)); }

/// Whether there is a tensor, and its last axis is contiguous.
bool has_rows(const std::optional<Tensor>& tensor);
/// Whether every row begins at a multiple of 16 bytes, and none is repeated.
bool has_aligned_rows(const Tensor& tensor);
/// Whether two tensors might share memory.
bool may_overlap(const Tensor& a, const Tensor& b);
bool is_apart_from_all(const Tensor& tensor, const std::vector<Tensor>& others);
/// Whether two cannot share memory: their spans are apart, or they take different columns of the
/// same rows.
bool are_disjoint(const Tensor& a, const Tensor& b);
/// Whether each element of one is the same memory as that of the other.
bool are_same_elements(const Tensor& a, const Tensor& b);

/// Where a kernel writes an op's result: straight into the caller's tensor if the kernel can, and
/// otherwise into a new one that finish() copies over.
class Output {
 public:
  /// Throws if the caller's tensor has elements that share memory.
  Output(const Device& device, Type type, const Shape& shape, const Into& into,
         const std::function<bool(const Tensor&)>& suits);

  const Tensor& target() const { return target_; }
  Tensor finish() const;

 private:
  Into into_;
  bool is_direct_;
  Tensor target_;
};

}  // namespace ptxgen::ops
