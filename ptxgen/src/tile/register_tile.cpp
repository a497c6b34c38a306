#include <algorithm>
#include <bit>
#include <ptxgen/dsl/math.hpp>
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

detail::Binary binary_of(Reduce operation) {
  using detail::Binary;
  return operation == Reduce::Sum   ? Binary::Add
         : operation == Reduce::Min ? Binary::Min
                                    : Binary::Max;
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

RegisterLayout RegisterLayout::of_tensor_memory(int cols) {
  return {{{{8, 4}, {4}, {4, kWarpSize}}, 1}, of_mma({8, cols}).cols};
}

RegisterTile::RegisterTile(Builder& k, RegisterLayout layout, Site site)
    : k_(&k),
      layout_(std::move(layout)),
      own_{checked(layout_.rows, site).own(), checked(layout_.cols, site).own()} {
  constexpr int kMostElements = 1 << 15;
  if (s64{own_.rows} * own_.cols > kMostElements)
    throw BuildError(site,
                     fmt::format("a thread cannot hold {}x{} elements", own_.rows, own_.cols));
  elements_.reserve(static_cast<std::size_t>(own_.rows) * static_cast<std::size_t>(own_.cols));
  for (int i = 0; i < own_.rows * own_.cols; ++i)
    elements_.push_back(k.var<f32>({0.0F, site}, "sum"));
}

Var<f32>& RegisterTile::own(int i, int j, Site site) {
  if (i < 0 || i >= own_.rows || j < 0 || j >= own_.cols) {
    throw BuildError(site, fmt::format("a thread holds {}x{} elements, so none is at {},{}",
                                       own_.rows, own_.cols, i, j));
  }
  return elements_[index_of(i, j)];
}

std::size_t RegisterTile::index_of(int i, int j) const {
  // The four registers of one MMA are consecutive.
  const bool has_squares = own_.rows % 2 == 0 && layout_.cols.run() == 2;
  const int index =
      has_squares ? (i / 2 * (own_.cols / 2) + j / 2) * 4 + i % 2 * 2 + j % 2 : i * own_.cols + j;
  return static_cast<std::size_t>(index);
}

RegisterTile RegisterTile::transposed() {
  RegisterTile other(*k_, {layout_.cols, layout_.rows}, Extent{own_.cols, own_.rows});
  std::vector<detail::Value> registers(elements_.size());
  for (int i = 0; i < own_.rows; ++i) {
    for (int j = 0; j < own_.cols; ++j) registers[other.index_of(j, i)] = own(i, j).untyped();
  }
  for (const detail::Value& value : registers) other.elements_.emplace_back(value);
  return other;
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

void RegisterTile::map(const std::function<Val<f32>(const Var<f32>&)>& update) {
  map([&](const Var<f32>& element, int /*i*/, int /*j*/) { return update(element); });
}

RegisterTile& RegisterTile::operator*=(Arg<f32> factor) {
  const Val<f32> same(factor);
  for (Var<f32>& element : elements_) element *= {same, factor.site};
  return *this;
}

RegisterTile& RegisterTile::operator*=(const Vals<f32>& of_rows) {
  map([&](const Var<f32>& x, int i, int /*j*/) {
    return x * of_rows.at(static_cast<std::size_t>(i));
  });
  return *this;
}

RegisterTile& RegisterTile::operator-=(const Vals<f32>& of_rows) {
  map([&](const Var<f32>& x, int i, int /*j*/) {
    return x - of_rows.at(static_cast<std::size_t>(i));
  });
  return *this;
}

void RegisterTile::keep_where(const Condition& condition, Arg<f32> otherwise) {
  const Val<f32> other(otherwise);
  map([&](const Var<f32>& x, int i, int j) { return select(condition(i, j), x, other); });
}

Vals<f32> RegisterTile::fold_rows(Reduce operation) {
  Vals<f32> results;
  for (int i = 0; i < own_.rows; ++i) {
    detail::Value total = own(i, 0).untyped();
    for (int j = 1; j < own_.cols; ++j)
      total = detail::apply(binary_of(operation), {total, {}}, {own(i, j).untyped(), {}});
    results.emplace_back(detail::snapshot({total, {}}));
  }
  return results;
}

Val<f32> RegisterTile::across_row(Reduce operation, Arg<f32> own) const {
  const Site site = own.site;
  detail::Value total = detail::snapshot(own);
  for (const auto& [count, thread_stride] : layout_.cols.atom) {
    const auto lanes = static_cast<unsigned>(count * thread_stride);
    if (thread_stride != 0 && (lanes > kWarpSize || !std::has_single_bit(lanes)))
      throw BuildError(site, "the threads that share a row must be lanes of one warp");
    for (unsigned distance = lanes / 2;
         std::cmp_greater_equal(distance, std::max(thread_stride, 1)); distance /= 2) {
      const Val<f32> other = shuffle(Shuffle::Xor, Val<f32>(total), {distance, site});
      total = detail::apply(binary_of(operation), {total, site}, {other.untyped(), site});
    }
  }
  return Val<f32>(total);
}

Vals<f32> RegisterTile::reduce_rows(Reduce operation) {
  Vals<f32> results;
  for (const Val<f32>& part : fold_rows(operation)) results.push_back(across_row(operation, part));
  return results;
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
