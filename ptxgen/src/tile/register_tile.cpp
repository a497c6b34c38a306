#include <algorithm>
#include <ptxgen/tile/register_tile.hpp>

#include "dsl/emitter.hpp"

namespace ptxgen {
namespace {

using detail::Emitter;

const AxisLayout& checked(const AxisLayout& axis, Site site) {
  constexpr s64 kLongest = 1 << 16;
  s64 length = std::max(axis.repeats, 0);
  for (const auto& [count, thread_stride] : axis.atom)
    length = count < 1 || thread_stride < 0 ? 0 : std::min(length * count, kLongest + 1);
  if (length < 1 || length > kLongest)
    throw BuildError(site, fmt::format("a layout's axis has 1 to {} positions", kLongest));
  return axis;
}

/// The shortest stretch of an axis in which every lane of a warp has a whole run.
int span_of_warp(const AxisLayout& axis) {
  int span = axis.run();
  int length = 1;
  for (const auto& [count, thread_stride] : axis.atom) {
    length *= count;
    if (thread_stride != 0 && thread_stride < kWarpSize) span = length;
  }
  return span;
}

bool can_cut(const AxisLayout& axis, int first, int count) {
  const int span = span_of_warp(axis);
  return first >= 0 && first % span == 0 && count % span == 0 && first <= axis.length() - count;
}

}  // namespace

int AxisLayout::length() const {
  int length = repeats;
  for (const Digit& digit : atom) length *= digit.count;
  return length;
}

int AxisLayout::own() const {
  int own = repeats;
  for (const Digit& digit : atom) own *= digit.thread_stride == 0 ? digit.count : 1;
  return own;
}

Val<u32> AxisLayout::first(const Val<u32>& thread) const {
  Vals<u32> sums{constant<u32>(0)};
  int weight = 1;
  for (const auto& [count, thread_stride] : atom) {
    if (thread_stride != 0) sums.push_back(sums.back() + thread / thread_stride % count * weight);
    weight *= count;
  }
  return sums.back();
}

int AxisLayout::step(int i) const {
  int step = 0;
  int weight = 1;
  for (const auto& [count, thread_stride] : atom) {
    if (thread_stride == 0) step += std::exchange(i, i / count) % count * weight;
    weight *= count;
  }
  return step + i * weight;
}

RegisterLayout RegisterLayout::of_mma(Extent extent) {
  return {{{{8, 4}}, extent.rows / 8}, {{{2}, {4, 1}}, extent.cols / 8}};
}

RegisterLayout RegisterLayout::of_wgmma(Extent extent) {
  return {{{{8, 4}, {2}, {4, kWarpSize}}, extent.rows / 64}, of_mma(extent).cols};
}

RegisterTile::RegisterTile(Builder& k, RegisterLayout layout, Site site)
    : k_(&k),
      layout_(std::move(layout)),
      own_{checked(layout_.rows, site).own(), checked(layout_.cols, site).own()} {
  constexpr int kMostElements = 1 << 15;
  if (s64{own_.rows} * own_.cols > kMostElements)
    throw BuildError(site,
                     fmt::format("a thread cannot hold {}x{} elements", own_.rows, own_.cols));
  for (int i = 0; i < own_.rows * own_.cols; ++i)
    elements_.push_back(k.var<f32>({0.0F, site}, "sum"));
}

Var<f32>& RegisterTile::own(int i, int j, Site site) {
  if (i < 0 || i >= own_.rows || j < 0 || j >= own_.cols) {
    throw BuildError(site, fmt::format("a thread holds {}x{} elements, so none is at {},{}",
                                       own_.rows, own_.cols, i, j));
  }
  // The four registers of one MMA are consecutive.
  const bool has_squares = own_.rows % 2 == 0 && layout_.cols.run() == 2;
  const int index =
      has_squares ? (i / 2 * (own_.cols / 2) + j / 2) * 4 + i % 2 * 2 + j % 2 : i * own_.cols + j;
  return elements_[static_cast<std::size_t>(index)];
}

Val<u32> RegisterTile::row(int i) const {
  return layout_.rows.first(k_->thread_index()) + layout_.rows.step(i);
}

Val<u32> RegisterTile::col(int j) const {
  return layout_.cols.first(k_->thread_index()) + layout_.cols.step(j);
}

void RegisterTile::clear() {
  for (Var<f32>& element : elements_) element = 0.0F;
}

void RegisterTile::map(const Update& update) {
  for (int i = 0; i < own_.rows; ++i) {
    for (int j = 0; j < own_.cols; ++j) own(i, j) = update(own(i, j), i, j);
  }
}

void RegisterTile::scale_rows(const Vals<f32>& factors) {
  map([&](const Var<f32>& element, int i, int /*j*/) {
    return element * factors.at(static_cast<std::size_t>(i));
  });
}

void RegisterTile::store(const SharedTile& to, int first_row, int first_col, Site site) {
  Emitter& emitter = Emitter::of(*k_);
  const Emitter::Blame blame(emitter, site);
  const TileFormat& format = to.format();
  const auto& [rows, cols] = layout_;
  const int run = cols.run();
  if (format.layout != Layout::RowMajor || format.padding.value_or(0) % run != 0 ||
      !can_cut(rows, first_row, format.extent.rows) ||
      !can_cut(cols, first_col, format.extent.cols)) {
    emitter.fail(site,
                 "the tile must be row-major, padded by a multiple of {}, and take whole groups of "
                 "{}x{} of the {}x{} elements",
                 run, span_of_warp(rows), span_of_warp(cols), rows.length(), cols.length());
  }
  const Val<u32> lane_row = rows.first(k_->lane());
  SharedTile::Cursor cursor = to.from(lane_row, cols.first(k_->lane()));
  for (int i = 0; i < own_.rows; ++i) {
    for (int j = 0; j < own_.cols; j += run) {
      const int row = rows.step(i) - first_row;
      const int col = cols.step(j) - first_col;
      if (row < 0 || row >= format.extent.rows || col < 0 || col >= format.extent.cols) continue;
      Vals<f32> values;
      for (int l = 0; l < run; ++l) values.emplace_back(emitter.pinned(own(i, j + l).untyped()));
      store_floats(cursor.at(row, col), format.element, values);
    }
  }
}

}  // namespace ptxgen
