#include "matrices.hpp"

namespace ptxgen::ops {

bool is_row_major(const std::optional<Tensor>& matrices) {
  return has_rows(matrices) && (matrices->size(1) <= 1 || matrices->stride(1) >= matrices->size(2));
}

Matrices as_matrices(const Tensor& tensor, const Shape& shape,
                     const std::optional<Stream>& stream) {
  if (const std::optional<Tensor> viewed = tensor.try_view(shape)) {
    if (is_row_major(viewed)) return {*viewed, false};
    if (is_row_major(viewed->transpose())) return {viewed->transpose(), true};
  }
  // A batch can be folded into rows only while those are stored as rows.
  if (has_rows(tensor) || !has_rows(tensor.transpose()) || shape[1] != tensor.size(-2))
    return {copy(tensor, {.stream = stream}).view(shape), false};
  return {copy(tensor.transpose(), {.stream = stream}).view({shape[0], shape[2], shape[1]}), true};
}

Matrices as_row_major(const Tensor& tensor, const Shape& shape,
                      const std::optional<Stream>& stream) {
  const std::optional<Tensor> viewed = tensor.try_view(shape);
  return {viewed && is_row_major(viewed) ? *viewed : copy(tensor, {.stream = stream}).view(shape),
          false};
}

}  // namespace ptxgen::ops
