#pragma once

#include <ptxgen/ops.hpp>
#include <string_view>

#include "tensor_state.hpp"

namespace ptxgen::ops {

/// Holds an op's other tensors against its first, and words the refusals.
class Checker {
 public:
  /// The first must be of a floating-point type.
  Checker(std::string_view op, std::string_view name, const Tensor& first);

  void same_device(std::string_view name, const Tensor& tensor) const;
  /// On the same device, and f32, f16 or bf16.
  void any_float(std::string_view name, const Tensor& tensor) const;
  /// On the same device, and of that type, or else of the first's.
  void alike(std::string_view name, const Tensor& tensor, std::optional<Type> type = {}) const;
  void shaped(std::string_view name, const Tensor& tensor, const Shape& shape) const;
  /// alike() and shaped(), for a tensor that may be absent.
  void exactly(std::string_view name, const std::optional<Tensor>& tensor, const Shape& shape,
               std::optional<Type> type = {}) const;
  /// The same for one that may also be f32.
  void alike_or_f32(std::string_view name, const std::optional<Tensor>& tensor,
                    const Shape& shape) const;

  /// Throws a ShapeError with the shapes of the first tensor and another.
  [[noreturn]] void mismatch(std::string_view name, const Tensor& tensor,
                             std::string_view reason) const;

  std::string_view op() const { return op_; }
  const Tensor& first() const { return first_; }

 private:
  std::string_view op_;
  std::string_view first_name_;
  const Tensor& first_;
};

/// The shape that two broadcast to, if there is one.
std::optional<Shape> broadcast(const Shape& a, const Shape& b);

}  // namespace ptxgen::ops
