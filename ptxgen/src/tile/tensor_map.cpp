#include <ptxgen/dsl/math.hpp>
#include <ptxgen/tile/tensor_map.hpp>

#include "dsl/emitter.hpp"
#include "dsl/host_view.hpp"
#include "tile/axes.hpp"

namespace ptxgen {
namespace {

using detail::Emitter;

constexpr int kMaxBoxSide = 256;
constexpr int kMaxStackAxes = 3;

int pitch_of(const TileFormat& format) { return round_up(format.bytes(), AsyncTile::kAlignment); }

const TileFormat& check_unpadded(const TileFormat& format, Site site) {
  if (check_format(format, site).padding.value_or(0) != 0)
    throw BuildError(site, "TMA and wgmma cannot reach a padded tile");
  return format;
}

/// What one instruction moves: a panel of the tile, or one block's share of the panel's lines.
Axes<int> box_of(const TileFormat& format, int parts) {
  const Axes<int> tile = axes_of(format);
  return {tile.outer / parts,
          format.padding ? tile.inner : panel_width(format) / size_of(format.element)};
}

Val<u64> declare_map(Builder& k, detail::Text name, const TileFormat& format, int stack_axes,
                     int parts, MappedMatrices::Source source) {
  const Emitter& emitter = Emitter::of(k);
  const Axes<int> box = box_of(check_unpadded(format, name.site), parts);
  const int element = size_of(format.element);
  if (stack_axes < 0 || stack_axes > kMaxStackAxes || !source)
    emitter.fail(name.site, "mapped matrices need a source, and 0 to 3 axes in their stack");
  if (box.outer > kMaxBoxSide || box.inner > kMaxBoxSide || box.inner * element % 16 != 0) {
    emitter.fail(name.site,
                 "TMA moves up to 256 lines of up to 256 elements, in multiples of 16 "
                 "bytes, and so cannot move {} lines of {} {}",
                 box.outer, box.inner, name_of(format.element));
  }
  if (parts > 1 && axes_of(format).outer % (8 * parts) != 0) {
    emitter.fail(name.site, "{} blocks cannot share {} lines in multiples of 8", parts,
                 axes_of(format).outer);
  }
  const int swizzle = format.padding || panel_width(format) < 32 ? 0 : panel_width(format);
  k.describe(fmt::format("{}: a tensor map of rank {}, with a box of {}x{} and a swizzle of {}",
                         name.text, 2 + stack_axes, box.inner, box.outer, swizzle));

  return k.tensor_map(name, [=, source = std::move(source),
                             called = std::string(name.text)](const Call& call) {
    const StoredMatrices stored = source(call);
    if (std::ssize(stored.axes) != 1 + stack_axes) {
      throw ArgumentError(fmt::format("'{}' needs {} axes, its lines and its stack's, not {}",
                                      called, 1 + stack_axes, stored.axes.size()));
    }
    TensorMap map{stored.data, format.element, {stored.line_length}, {static_cast<u32>(box.inner)},
                  {},          swizzle};
    for (const auto& [size, stride] : stored.axes) {
      map.box.push_back(map.box.size() == 1 ? static_cast<u32>(box.outer) : 1);
      // A stride that is never taken must still be a legal one.
      const u64 bytes = static_cast<u64>(element);
      map.strides.push_back(size > 1 ? stride * bytes : round_up<u64>(map.dims[0] * bytes, 16));
      map.dims.push_back(size);
    }
    return map;
  });
}

}  // namespace

AsyncTile::AsyncTile(Builder& k, detail::Text name, const TileFormat& format, int count)
    : SharedTile(
          k.shared_bytes(name, static_cast<std::size_t>(std::max(count, 0)),
                         static_cast<std::size_t>(pitch_of(check_unpadded(format, name.site))),
                         kAlignment),
          format, name.site) {}

AsyncTile AsyncTile::operator[](Arg<u32> index) const {
  return AsyncTile(SharedTile(data().advanced(Val<u32>(index), pitch_of(format())), format()));
}

void AsyncTile::clear_rows(Arg<u32> first, Arg<u32> end) const {
  Emitter& emitter = emitter_of(data());
  const Site site = first.site;
  if (format().layout != Layout::RowMajor || format().padding)
    emitter.fail(site, "only the rows of a swizzled row-major tile can be cleared");
  // A swizzle keeps each line of a panel together.
  const int width = panel_width(format());
  const Val<u64> bytes = cast<u64>((Val<u32>(end) - first) * width);
  const Shared<std::byte> start = data().advanced(Val<u32>(first), width);
  for (int at = 0; at < format().bytes(); at += format().extent.rows * width) {
    emitter.emit(site, "st.bulk.weak.shared::cta",
                 {emitter.address((start + at).untyped(), site), emitter.atom(Arg<u64>(bytes)),
                  ir::Atom::integer(0)});
  }
}

void publish_stores(Builder& k, Site site) {
  Emitter::of(k).emit(site, "fence.proxy.async.shared::cta");
}

MappedMatrices::MappedMatrices(Builder& k, detail::Text name, const TileFormat& tile,
                               int stack_axes, Source source, Reach reach)
    : k_(&k),
      format_(tile),
      stack_axes_(static_cast<std::size_t>(stack_axes)),
      parts_(reach == Reach::Cluster ? k.cluster_blocks() : 1),
      map_(declare_map(k, name, tile, stack_axes, parts_, std::move(source))) {
  // The first copy would otherwise wait for the map, and only then for its data.
  Emitter& emitter = Emitter::of(k);
  emitter.emit(name.site, "prefetch.tensormap",
               {ir::Operand::address(emitter.atom(Arg<u64>(map_)), 0)},
               emitter.guard(Arg<bool>(k.thread_index() == 0)));
}

MappedMatrices::MappedMatrices(Builder& k, const View& view, const TileFormat& tile, Reach reach,
                               Site site)
    : MappedMatrices(
          k, {view.name() + "_map", site}, tile, std::max(view.rank() - 2, 0),
          [on_host = view.on_host_](const Call& call) { return on_host->stored_matrices(call); },
          reach) {
  view.require_lines(site);
  if (view.element() != tile.element || view.on_host_->alignment != 16) {
    Emitter::of(k).fail(site,
                        "for TMA to move these tiles, '{}' must hold {}, and its address, rows and "
                        "strides must be aligned to 16 bytes",
                        view.name(), name_of(tile.element));
  }
  for (std::size_t i = 0; i < stack_axes_; ++i) {
    const View::Axis& axis = view.axes_[stack_axes_ - 1 - i];
    if (axis.may_repeat) repeating_strides_.emplace(i, axis.stride.value);
  }
}

MappedMatrices MappedMatrices::evicted(Eviction when) const {
  MappedMatrices hinted = *this;
  hinted.eviction_ = when;
  return hinted;
}

MappedWindow MappedMatrices::at(Arg<u32> row, Arg<u32> col, const Vals<u32>& in_stack) const {
  if (in_stack.size() != stack_axes_) {
    Emitter::of(*k_).fail(row.site, "these matrices are stacked along {} axes, not {}", stack_axes_,
                          in_stack.size());
  }
  Vals<u32> mapped;
  for (const Val<u32>& index : in_stack) {
    const auto stride = repeating_strides_.find(mapped.size());
    mapped.push_back(
        stride == repeating_strides_.end()
            ? index
            : select(Val<bool>(detail::convert(Type::Pred, {stride->second, row.site})), index,
                     0U));
  }
  return {*this, Val<u32>(row), Val<u32>(col), mapped};
}

void MappedWindow::start_copy(const AsyncTile& tile, const std::optional<Shared<u64>>& mbarrier,
                              Site site, int piece, int pieces, bool is_paired) const {
  Builder& k = *matrices.k_;
  Emitter& emitter = Emitter::of(k);
  const Emitter::Blame blame(emitter, site);
  const TileFormat& format = matrices.format_;
  const int parts = matrices.parts_;
  TileFormat whole = format;
  (format.layout == Layout::RowMajor ? whole.extent.rows : whole.extent.cols) *= pieces;
  if (tile.format() != whole)
    emitter.fail(site, "the tile's format is not the one for which the matrices were mapped");
  if (parts > 1 && !mbarrier) emitter.fail(site, "only loads can reach a whole cluster");

  const Axes<int> box = box_of(format, parts);
  const int width = box.inner * size_of(format.element);
  const Val<u32> first_line = parts > 1 ? k.cluster_rank() * box.outer : constant<u32>(0);
  const Axes<Val<u32>> origin = in_memory(format.layout, row, col);
  const Shared<std::byte> start =
      tile.data().advanced(first_line + piece * axes_of(format).outer, width);
  const std::string mnemonic = fmt::format(
      "cp.async.bulk.tensor.{}d.{}{}{}{}", 2 + in_stack.size(),
      mbarrier ? fmt::format("{}.global.mbarrier::complete_tx::bytes", space_of_loads(k))
               : "global.shared::cta.bulk_group",
      parts > 1 ? ".multicast::cluster" : "", is_paired ? ".cta_group::2" : "",
      matrices.eviction_ ? ".L2::cache_hint" : "");
  std::optional<Val<u64>> policy;
  if (matrices.eviction_) {
    policy.emplace(k.op<u64>(matrices.eviction_ == MappedMatrices::Eviction::First
                                 ? "createpolicy.fractional.L2::evict_first.b64"
                                 : "createpolicy.fractional.L2::evict_last.b64"));
  }

  for (int panel = 0; panel * box.inner < axes_of(format).inner; ++panel) {
    Vals<u32> coordinates{origin.inner + panel * box.inner};
    coordinates.push_back(origin.outer + first_line);
    for (const Val<u32>& index : in_stack) coordinates.push_back(index);
    ir::Operand global = ir::Operand::address(emitter.atom(Arg<u64>(matrices.map_)), 0);
    global.elements = emitter.vector(detail::untyped(coordinates), site).elements;
    const ir::Operand shared =
        emitter.address((start + panel * width * axes_of(whole).outer).untyped(), site);

    std::vector<ir::Operand> operands{global, shared};
    if (mbarrier) operands = {shared, global, emitter.address(mbarrier->untyped(), site)};
    if (parts > 1) operands.emplace_back(emitter.register_for(Arg<u16>((1 << parts) - 1)));
    if (policy) operands.emplace_back(emitter.atom(Arg<u64>(*policy)));
    emitter.emit(site, mnemonic, std::move(operands));
  }
}

}  // namespace ptxgen
