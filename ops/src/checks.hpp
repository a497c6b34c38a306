#pragma once

#include <ptxgen/ops.hpp>
#include <string_view>

#include "tensor_state.hpp"

namespace ptxgen::ops {

/// Holds an op's other tensors against its first, and words the refusals.
class Checker {
 public:
  /// The first must be f32, f16 or bf16, unless the op checks its type itself.
  enum class First : std::uint8_t { Float, Any };
  Checker(std::string_view op, std::string_view name, const Tensor& first,
          First kind = First::Float);

  void same_device(std::string_view name, const Tensor& tensor) const;
  /// On the same device, and f32, f16 or bf16.
  void any_float(std::string_view name, const Tensor& tensor) const;
  /// On the same device, and s32 or s64.
  void any_index(std::string_view name, const Tensor& tensor) const;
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

/// Whether an op can look at its indices before it launches, to name one that is wrong. Elsewhere
/// that would wait, or come too soon, and the kernel traps instead.
inline bool can_read_indices(const Device& device) {
  return !device.is_gpu() && !device.is_capturing();
}
/// Throws ArgumentError unless each s32 or s64 is from 0 to below `count`, the rows of `of`.
void check_indices(std::string_view op, std::string_view name, const Tensor& indices, s64 count,
                   std::string_view of);

/// The positions of the first tensor's tokens, and any frequencies for heads of that width.
void check_rope(const Checker& check, const Tensor& positions, const RopeOptions& options,
                s64 width);

/// The shape that two broadcast to, if there is one.
std::optional<Shape> broadcast(const Shape& a, const Shape& b);

}  // namespace ptxgen::ops
