// Sums and walks over strided arrays, for the library's own use.
#pragma once

#include <algorithm>
#include <ptxgen/type.hpp>
#include <span>
#include <utility>
#include <vector>

namespace ptxgen::detail {

/// Counts the elements from an array's first to its last, an axis at a time.
class Reach {
 public:
  explicit Reach(s64 most) : most_(most) {}

  /// False if the stride is negative, or takes the array past the most. The size is not negative.
  [[nodiscard]] bool add(s64 size, s64 stride) {
    is_empty_ |= size == 0;
    s64 more = 0;
    if (stride < 0 || __builtin_mul_overflow(size > 0 ? size - 1 : 0, stride, &more) ||
        stride > most_ || more > most_ - last_)
      return false;
    last_ += more;
    return true;
  }
  u64 elements() const { return is_empty_ ? 0 : static_cast<u64>(last_ + 1); }

 private:
  s64 most_;
  s64 last_ = 0;
  bool is_empty_ = false;
};

/// Takes a stride and a size for each axis. Each stride must clear all that the smaller ones reach.
template <class Axes>
bool may_overlap_itself(Axes axes) {
  std::sort(axes.begin(), axes.end());
  u64 last = 0;
  for (const auto& [stride, size] : axes) {
    if (size <= 1) continue;
    if (stride <= last) return true;
    last += (size - 1) * stride;
  }
  return false;
}

/// Calls `visit` for each element, with its place in row-major order and its place by the strides.
template <class Visit>
void for_each_element(std::span<const s64> shape, std::span<const s64> strides,
                      const Visit& visit) {
  std::size_t count = 1;
  for (const s64 size : shape) count *= static_cast<std::size_t>(size);
  std::vector<s64> index(shape.size());
  s64 stored = 0;
  for (std::size_t dense = 0; dense < count; ++dense) {
    visit(dense, static_cast<std::size_t>(stored));
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      stored += strides[axis];
      if (++index[axis] < shape[axis]) break;
      stored -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
}

}  // namespace ptxgen::detail
