#include "dsl/host_view.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <ptxgen/detail/strides.hpp>

namespace ptxgen::detail {
namespace {

constexpr u64 kLargestSize = 0x7fff'ffff;
constexpr s64 kLargestReach = s64{1} << 57;

/// A view in one call.
class Placed {
 public:
  Placed(std::string_view kernel, const HostView& view, const Call& call)
      : kernel_(kernel), view_(&view), data_(call.buffer(name())) {
    Reach reach(kLargestReach);
    u64 steps = 0;
    for (const HostView::Axis& axis : view.axes) {
      const u64 size = axis.size(call);
      if (size > kLargestSize) refuse<ShapeError>("cannot have an axis of {} positions", size);
      // A stride that is never taken spoils nothing.
      const u64 stride = size > 1 ? axis.stride(call) : 0;
      if (!reach.add(static_cast<s64>(size), static_cast<s64>(stride)))
        refuse<ShapeError>("cannot have a stride of {}", stride);
      steps |= &axis == &view.axes.back() ? size : stride;
      axes_.at(static_cast<std::size_t>(&axis - view.axes.data())) = {stride, size};
    }
    reach_ = reach.elements();
    call.require_elements(name(), reach_);
    const u64 alignment = std::gcd(data_.address | steps * element_bytes(), u64{16});
    if (reach_ != 0 && alignment < static_cast<u64>(view.alignment)) {
      refuse<ArgumentError>(
          "must have its address, strides and rows aligned to {} bytes, and they are aligned to "
          "{}; generate a kernel that fits the call",
          view.alignment, alignment);
    }
  }

  /// Refuses what is sure to share memory. Views with gaps may interleave, and the addresses of a
  /// span on no device may be made up.
  void check_written(const std::vector<Placed>& all) const {
    if (view_->access != View::Access::Written || reach_ == 0) return;
    if (may_overlap_itself(axes_)) refuse<ShapeError>("has strides with which it overlaps itself");
    if (!data_.device) return;
    for (const Placed& other : all) {
      const bool is_in_place = other.view_->access == View::Access::ReadInPlace &&
                               other.data_.address == data_.address && other.axes_ == axes_ &&
                               other.view_->buffer.type == view_->buffer.type;
      if (&other == this || other.reach_ == 0 || is_in_place) continue;
      if (holds(other.data_.address) || other.holds(data_.address))
        refuse<ArgumentError>("overlaps {}, which only the ops allow", other.name());
    }
  }

 private:
  /// A stride and a size. Those that the view lacks are zeros.
  using Axes = std::array<std::pair<u64, u64>, View::kMostAxes>;

  template <class Kind, class... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) const {
    throw Kind(fmt::format("{}: {} {}", kernel_, name(),
                           fmt::format(format, std::forward<Args>(args)...)));
  }

  const std::string& name() const { return view_->buffer.name; }
  u64 element_bytes() const { return static_cast<u64>(size_of(view_->buffer.type)); }

  bool holds(u64 address) const {
    const u64 distance = address - data_.address;
    if (distance >= reach_ * element_bytes()) return false;
    u64 count = 1;
    for (const auto& [stride, size] : axes_) count *= stride != 0 ? size : 1;
    return distance == 0 || count == reach_;
  }

  std::string_view kernel_;
  const HostView* view_;
  DeviceSpan data_;
  Axes axes_{};
  u64 reach_ = 0;
};

}  // namespace

StoredMatrices HostView::stored_matrices(const Call& call) const {
  StoredMatrices stored{call.buffer(buffer.name), axes.back().size(call), {}};
  stored.axes.reserve(axes.size());
  for (auto axis = axes.rbegin() + 1; axis != axes.rend(); ++axis) {
    const u64 stride = axis->stride(call);
    const u64 size = stride == 0 && axis->may_repeat ? 1 : axis->size(call);
    const u64 bytes = stride * static_cast<u64>(size_of(buffer.type));
    if (size == 0 || stored.line_length == 0 || (size > 1 && (bytes == 0 || bytes >> 40 != 0))) {
      throw ShapeError(fmt::format(
          "TMA cannot reach {}: it needs sizes from 1, and strides from 1 to below 2^40 bytes",
          buffer.name));
    }
    stored.axes.push_back({size, stride});
  }
  return stored;
}

void check_views(std::string_view kernel, const HostViews& views, const Call& call) {
  std::vector<Placed> all;
  all.reserve(views.size());
  for (const auto& view : views) all.emplace_back(kernel, *view, call);
  for (const Placed& view : all) view.check_written(all);
}

}  // namespace ptxgen::detail
