#pragma once

#include <ptxgen/ops/tensor.hpp>
#include <string>

namespace ptxgen {

struct Tensor::State {
  Device device;
  std::shared_ptr<Allocation> memory;
  std::size_t offset;  ///< of the first element, in bytes
  Type type;
  Shape shape;
  Shape strides;
  std::optional<Tensor> grad{};
  DeviceSpan span{};  ///< follows from the rest
};

/// "[2, 3]".
std::string text_of(const Shape& shape);
/// Throws ShapeError for a negative size, or an absurd product.
s64 count_of(const Shape& shape);
Shape dense_strides(const Shape& shape, Layout layout = Layout::RowMajor);

}  // namespace ptxgen
