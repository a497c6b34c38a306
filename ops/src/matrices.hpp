// Tensors as the operands of a GEMM.
#pragma once

#include "output.hpp"

namespace ptxgen::ops {

/// A [batch, rows, cols] tensor as GEMM takes it.
struct Matrices {
  Tensor stored;
  bool is_transposed;

  kernels::GemmOperand operand() const {
    return {stored.span(), stored.stride(1), stored.stride(0)};
  }
};

bool is_row_major(const std::optional<Tensor>& matrices);
/// Copies only if neither layout fits, or the batch's axes cannot be joined. A copy keeps the
/// layout, so that the kernel does not depend on whether one was needed.
Matrices as_matrices(const Tensor& tensor, const Shape& shape, const std::optional<Stream>& stream);
/// Row-major, with a copy if need be.
Matrices as_row_major(const Tensor& tensor, const Shape& shape,
                      const std::optional<Stream>& stream);

}  // namespace ptxgen::ops
