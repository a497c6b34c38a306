#include <bit>
#include <ptxgen/dsl/math.hpp>
#include <ptxgen/tile/view.hpp>

#include "dsl/emitter.hpp"
#include "dsl/host_view.hpp"

namespace ptxgen {
namespace {

using detail::Emitter;

std::vector<View::Axis> dense_axes(const std::vector<View::Amount>& sizes) {
  std::vector<View::Axis> axes;
  View::Amount stride = 1;
  for (auto size = sizes.rbegin(); size != sizes.rend(); ++size) {
    // The stride of a matrix's lines stays 32 bits wide.
    if (axes.size() == 1) stride = axes.front().size;
    if (axes.size() > 1) {
      const Val<u64> inner(detail::convert(Type::U64, {stride.value, {}}));
      stride = inner * Val<u64>(detail::convert(Type::U64, {axes.front().size.value, {}}));
    }
    axes.insert(axes.begin(), {*size, stride});
  }
  return axes;
}

}  // namespace

View::View(Builder& k, detail::Text name, Type element, const std::vector<Amount>& sizes,
           Access access, int alignment)
    : View(k, k.buffer(name, element), dense_axes(sizes), access, alignment, name.site) {}

View::View(Builder& k, const Global<std::byte>& buffer, std::vector<Axis> axes, Access access,
           int alignment, Site site)
    : data_(buffer), axes_(std::move(axes)) {
  Emitter& emitter = Emitter::of(k);
  const std::optional<std::size_t> input =
      emitter.input_in(emitter.atom({data_.untyped().base, site}));
  if (!input || data_.untyped().offset != 0 || emitter.current_block() != 0)
    emitter.fail(site, "a view is made in no block, and of a buffer input as it was declared");
  if (rank() > kMostAxes) emitter.fail(site, "a view has up to {} axes, not {}", kMostAxes, rank());
  if (alignment > 16 || !std::has_single_bit(static_cast<unsigned>(alignment)))
    emitter.fail(site, "a view's alignment is a power of two up to 16, not {}", alignment);

  detail::HostView view{emitter.inputs()[*input], {}, access, alignment};
  view.alignment = std::max(alignment, size_of(view.buffer.type));
  for (const Axis& axis : axes_) {
    if (axis.size.value.type != Type::U32) emitter.fail(site, "a view's sizes are u32");
    view.axes.push_back({emitter.formula(emitter.atom({axis.size.value, site}), site),
                         emitter.formula(emitter.atom({axis.stride.value, site}), site),
                         axis.may_repeat});
  }
  on_host_ = std::make_shared<const detail::HostView>(std::move(view));
  emitter.add_view(on_host_);
}

const std::string& View::name() const { return on_host_->buffer.name; }
Type View::element() const { return on_host_->buffer.type; }
Val<u32> View::size(int axis) const {
  return Val<u32>(axes_.at(static_cast<std::size_t>(axis)).size.value);
}

Val<u64> View::offset(const Vals<u32>& indices, Site site) const {
  Emitter& emitter = *data_.untyped().base.emitter;
  const Emitter::Blame blame(emitter, site);
  if (indices.size() > axes_.size())
    emitter.fail(site, "'{}' has {} axes, not {}", name(), rank(), indices.size());
  Vals<u64> sums{constant<u64>(0)};
  for (std::size_t axis = indices.size(); axis-- > 0;) {
    const Val<u32>& index = indices[axis];
    const detail::Value& stride = axes_[axis].stride.value;
    if (index.untyped().is_constant() && index.untyped().bits == 0) continue;
    sums.push_back(stride.type == Type::U32 ? mul_wide(index, Val<u32>(stride)) + sums.back()
                                            : fma(cast<u64>(index), Val<u64>(stride), sums.back()));
  }
  return sums.back();
}

Global<std::byte> View::at(const Vals<u32>& indices, Site site) const {
  return data_.advanced(offset(indices, site), size_of(element()));
}

void View::require_lines(Site site) const {
  if (rank() >= 2 && axes_.back().stride.value.is_constant() && axes_.back().stride.value.bits == 1)
    return;
  throw BuildError(site, fmt::format("'{}' holds no matrices: it needs two axes or more, and a "
                                     "constant stride of 1 along the last",
                                     name()));
}

GlobalMatrix View::matrix(const Vals<u32>& indices, Layout layout, Site site) const {
  require_lines(site);
  const int outer = rank() - 2;
  const detail::Value& stride = axes_[static_cast<std::size_t>(outer)].stride.value;
  if (std::ssize(indices) != outer || stride.type != Type::U32) {
    throw BuildError(site,
                     fmt::format("a matrix of '{}' needs {} indices, and a u32 stride between "
                                 "its lines",
                                 name(), outer));
  }
  const bool is_row_major = layout == Layout::RowMajor;
  return {at(indices, site),
          element(),
          layout,
          size(is_row_major ? outer : outer + 1),
          size(is_row_major ? outer + 1 : outer),
          Val<u32>(stride),
          on_host_->alignment};
}

}  // namespace ptxgen
