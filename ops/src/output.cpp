#include "output.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ptxgen/detail/strides.hpp>

namespace ptxgen::ops {
namespace {

const Into& checked(const Into& into) {
  if (into.out) require_distinct_elements("an output", *into.out);
  return into;
}

}  // namespace

void require_distinct_elements(std::string_view what, const Tensor& tensor) {
  if (tensor.is_contiguous()) return;
  std::vector<std::pair<u64, u64>> axes;
  axes.reserve(tensor.shape().size());
  for (int axis = 0; axis < tensor.rank(); ++axis)
    axes.emplace_back(tensor.stride(axis), tensor.size(axis));
  if (tensor.count() == 0 || !detail::may_overlap_itself(std::move(axes))) return;
  throw ShapeError(fmt::format("{} of shape {} with strides {} may overlap itself", what,
                               text_of(tensor.shape()), text_of(tensor.strides())));
}

Tensor make_tensor(const Device& device, Type type, Shape shape,
                   const std::optional<Stream>& stream) {
  return Tensor::empty(device, type, std::move(shape), stream ? *stream : device.default_stream());
}

std::optional<Tensor> seen_as(const Tensor& tensor, const Shape& shape) {
  return tensor.shape() == shape ? tensor : tensor.try_view(shape);
}

Tensor as_rows(const Tensor& tensor, const Shape& shape, const std::optional<Stream>& stream) {
  const std::optional<Tensor> viewed = seen_as(tensor, shape);
  return viewed && has_rows(viewed) ? *viewed : copy(tensor, {.stream = stream}).view(shape);
}

Tensor as_aligned_rows(const Tensor& tensor, const Shape& shape,
                       const std::optional<Stream>& stream) {
  const Tensor rows = as_rows(tensor, shape, stream);
  const bool could_be = shape.back() * size_of(tensor.type()) % 16 == 0;
  return could_be && !has_aligned_rows(rows) ? copy(rows, {.stream = stream}) : rows;
}

Tensor as_dense(const Tensor& tensor, const std::optional<Stream>& stream) {
  return tensor.is_contiguous() ? tensor : copy(tensor, {.stream = stream});
}

kernels::RowOperand row_operand(const Tensor& matrix) {
  // A stride that is never taken must not spoil the alignment.
  return {matrix.span(), matrix.size(0) > 1 ? matrix.stride(0) : matrix.size(1)};
}

bool has_rows(const std::optional<Tensor>& tensor) {
  return tensor && (tensor->size(-1) == 1 || tensor->stride(-1) == 1);
}

bool has_aligned_rows(const Tensor& tensor) {
  bool is_aligned = has_rows(tensor) && tensor.span().address % 16 == 0;
  for (int axis = 0; axis + 1 < tensor.rank(); ++axis) {
    const s64 bytes = tensor.stride(axis) * size_of(tensor.type());
    is_aligned &= tensor.size(axis) <= 1 || (bytes != 0 && bytes % 16 == 0);
  }
  return is_aligned;
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  const DeviceSpan one = a.span();
  const DeviceSpan other = b.span();
  return one.address < other.address + other.bytes.value() &&
         other.address < one.address + one.bytes.value();
}

bool is_apart_from_all(const Tensor& tensor, const std::vector<Tensor>& others) {
  return std::none_of(others.begin(), others.end(),
                      [&](const Tensor& other) { return may_overlap(tensor, other); });
}

bool are_disjoint(const Tensor& a, const Tensor& b) {
  if (a.count() == 0 || b.count() == 0 || !may_overlap(a, b)) return true;
  // How far a tensor reaches from its first byte, if memory is folded into rows of that pitch.
  const auto width_of = [](const Tensor& tensor, s64 pitch) {
    const s64 element = size_of(tensor.type());
    s64 width = element;
    for (int axis = 0; axis < tensor.rank(); ++axis)
      width += (tensor.size(axis) - 1) * (tensor.stride(axis) * element % pitch);
    return width;
  };
  for (const auto& [one, other] : {std::pair(&a, &b), {&b, &a}}) {
    for (int axis = 0; axis < one->rank(); ++axis) {
      const s64 pitch = one->stride(axis) * size_of(one->type());
      if (pitch == 0) continue;
      const auto distance = static_cast<s64>(other->span().address - one->span().address);
      const s64 column = (distance % pitch + pitch) % pitch;
      if (width_of(*one, pitch) <= column && column + width_of(*other, pitch) <= pitch) return true;
    }
  }
  return false;
}

bool are_same_elements(const Tensor& a, const Tensor& b) {
  if (a.span().address != b.span().address || a.type() != b.type() || a.shape() != b.shape())
    return false;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.size(axis) > 1 && a.stride(axis) != b.stride(axis)) return false;
  }
  return true;
}

Output::Output(const Device& device, Type type, const Shape& shape, const Into& into,
               const std::function<bool(const Tensor&)>& suits)
    : into_(checked(into)),
      is_direct_(into.out && suits(*into.out)),
      target_(is_direct_ ? *into.out : make_tensor(device, type, shape, into.stream)) {}

Tensor Output::finish() const { return into_.out && !is_direct_ ? copy(target_, into_) : target_; }

}  // namespace ptxgen::ops
