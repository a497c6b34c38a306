#include <ptxgen/tile/tile.hpp>

#include "dsl/emitter.hpp"
#include "tile/axes.hpp"

namespace ptxgen {
namespace {

constexpr int kChunkBytes = 16;
constexpr int kLineBytes = 128;  // all 32 banks, once
constexpr int kSwizzleRows = 8;

int padded_pitch(const TileFormat& format) {
  return (axes_of(format).inner + format.padding.value_or(0)) * size_of(format.element);
}

}  // namespace

int panel_width(const TileFormat& format) {
  const int row_bytes = axes_of(format).inner * size_of(format.element);
  return std::min(row_bytes & -row_bytes, kLineBytes);
}

const TileFormat& check_format(const TileFormat& format, Site site) {
  constexpr int kLongest = 4096;
  const auto is_length = [](int n, int least) { return n >= least && n <= kLongest; };
  const Extent extent = format.extent;
  if (!is_length(extent.rows, 1) || !is_length(extent.cols, 1) ||
      !is_length(format.padding.value_or(0), 0) || size_of(format.element) == 0) {
    throw BuildError(site,
                     fmt::format("a tile cannot be {}x{} of {} with a padding of {}", extent.rows,
                                 extent.cols, name_of(format.element), format.padding.value_or(0)));
  }
  if (!format.padding &&
      (panel_width(format) < kChunkBytes || axes_of(format).outer % kSwizzleRows != 0)) {
    throw BuildError(site, fmt::format("a swizzled tile is a multiple of 8 lines of a multiple of "
                                       "16 bytes, which {}x{} of {} is not; give it a padding",
                                       extent.rows, extent.cols, name_of(format.element)));
  }
  return format;
}

Window GlobalMatrix::at(Arg<u32> row, Arg<u32> col) const {
  return {*this, Val<u32>(row), Val<u32>(col)};
}

int TileFormat::bytes() const { return axes_of(*this).outer * padded_pitch(*this); }

SharedTile::SharedTile(Builder& k, detail::Text name, const TileFormat& format)
    : data_(k.shared_bytes(name, static_cast<std::size_t>(check_format(format, name.site).bytes()),
                           1, kLineBytes)),
      format_(format) {}

SharedTile::SharedTile(const Shared<std::byte>& data, const TileFormat& format, Site site)
    : data_(data), format_(check_format(format, site)) {}

SharedTile SharedTile::transposed() const {
  TileFormat format = format_;
  std::swap(format.extent.rows, format.extent.cols);
  format.layout = format.layout == Layout::RowMajor ? Layout::ColumnMajor : Layout::RowMajor;
  return {data_, format};
}

Shared<std::byte> SharedTile::at(Arg<u32> row, Arg<u32> col) const {
  const detail::Emitter::Blame blame(emitter_of(data_), row.site);
  const Val<u32> r(row);
  const Val<u32> c(col);
  const Axes<Val<u32>> at = in_memory(format_.layout, r, c);
  const Val<u32> byte = at.inner * size_of(format_.element);
  if (format_.padding) return data_ + fma(at.outer, padded_pitch(format_), byte);

  const int width = panel_width(format_);
  const bool has_one_panel = width == padded_pitch(format_);
  const Val<u32> plain = fma(at.outer, width, has_one_panel ? byte : byte % width);
  const Val<u32> swizzled = plain ^ ((plain >> 3) & (width - kChunkBytes));
  return data_ +
         (has_one_panel ? swizzled : fma(byte / width, axes_of(format_).outer * width, swizzled));
}

SharedTile::Cursor SharedTile::from(Arg<u32> row, Arg<u32> col) const { return {*this, row, col}; }

SharedTile::Cursor::Cursor(const SharedTile& tile, Arg<u32> row, Arg<u32> col)
    : tile_(tile), row_(row), col_(col), site_(row.site) {}

Shared<std::byte> SharedTile::Cursor::at(int rows_down, int cols_right) {
  const detail::Emitter::Blame blame(emitter_of(tile_.data()), site_);
  const TileFormat& format = tile_.format();
  const int element = size_of(format.element);
  const Axes<int> distance = in_memory(format.layout, rows_down, cols_right);

  // The arrangement repeats, so only the distance within one period takes instructions.
  const int width = format.padding ? element : panel_width(format);
  const Axes<int> rest{distance.outer % (format.padding ? 1 : kSwizzleRows),
                       distance.inner % (width / element)};
  const int outer = distance.outer - rest.outer;
  const int bytes = (distance.inner - rest.inner) * element;
  const int offset = format.padding ? outer * padded_pitch(format) + bytes
                                    : outer * width + bytes * axes_of(format).outer;

  const auto [rows, cols] = as_rows_and_cols(format.layout, rest);
  auto found = known_.find({rows, cols});
  if (found == known_.end()) {
    const Val<u32> row = row_ + static_cast<u32>(rows);
    found =
        known_.emplace(std::pair(rows, cols), tile_.at(row, col_ + static_cast<u32>(cols))).first;
  }
  return found->second + offset;
}

}  // namespace ptxgen
