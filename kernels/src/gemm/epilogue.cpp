#include "gemm/epilogue.hpp"

namespace ptxgen::kernels {
namespace {

/// With this padding, the four rows that a half-warp writes at once fall in different banks.
TileFormat slab_format(int rows, int cols) {
  return {Type::F32, {rows, cols}, Layout::RowMajor, 8};
}

int slab_rows(Extent warp, int bytes_per_warp) {
  int rows = warp.rows;
  while (rows > WarpProduct::kRowGroup && slab_format(rows, warp.cols).bytes() > bytes_per_warp)
    rows /= 2;
  return rows;
}

/// The columns that a lane finishes with one store, in every row that it takes.
struct Strip {
  Val<u32> slab_col;
  Global<std::byte> top;  ///< in C's first row
  Val<bool> is_in_c;
  Vals<f32> bias;
};

}  // namespace

Val<f32> Epilogue::apply(const Val<f32>& sum, const Val<f32>& old,
                         const std::optional<Val<f32>>& bias_of_column) const {
  return activate(activation,
                  fma(alpha, sum, bias_of_column ? fma(beta, old, *bias_of_column) : beta * old));
}

void Epilogue::write_one(const Val<f32>& sum, const Global<std::byte>& row, const Val<u32>& col,
                         Type type) const {
  const Global<std::byte> place = row.advanced(col, size_of(type));
  const Val<f32> old = load_floats(place, type, 1, beta != 0.0F)[0];
  const std::optional<Val<f32>> of_column =
      bias ? std::optional(load_floats(bias->advanced(col, size_of(type)), type, 1)[0])
           : std::nullopt;
  store_floats(place, type, {apply(sum, old, of_column)});
}

void write_out(Builder& k, WarpProduct& product, Extent warp, const Epilogue& epilogue,
               const Window& c, int shared_bytes) {
  const Type type = c.matrix.element;
  const int element = size_of(type);
  const int width = c.matrix.alignment / element;
  const int lanes_across = std::min(warp.cols / width, kWarpSize);
  const int rows_at_once = kWarpSize / lanes_across;

  const int warps = k.threads() / kWarpSize;
  const TileFormat format = slab_format(slab_rows(warp, shared_bytes / warps), warp.cols);
  const auto slabs = k.shared_bytes("slabs", static_cast<std::size_t>(warps),
                                    static_cast<std::size_t>(format.bytes()), 16);
  const SharedTile slab(slabs.advanced(k.warp_index(), format.bytes()), format);

  const Val<u32> lane = k.lane();
  const Val<u32> lane_row = lane / lanes_across;
  std::vector<Strip> strips;
  for (int first = 0; first < warp.cols; first += lanes_across * width) {
    const Val<u32> slab_col = lane % lanes_across * width + first;
    const Val<u32> col = c.col + slab_col;
    const Val<bool> is_in_c = col < c.matrix.cols;
    strips.push_back({slab_col, c.matrix.data.advanced(col, element), is_in_c,
                      epilogue.bias
                          ? load_floats(epilogue.bias->advanced(col, element), type, width, is_in_c)
                          : Vals<f32>{}});
  }
  const Val<bool> reads_c = epilogue.beta != 0.0F;

  for (int first_row = 0; first_row < warp.rows; first_row += format.extent.rows) {
    if (first_row != 0) k.warp_barrier();
    product.store(slab, first_row);
    k.warp_barrier();
    k.for_(0, format.extent.rows, rows_at_once, [&](const Val<u32>& i) {
      const Val<u32> slab_row = i + lane_row;
      const Val<u32> row = c.row + first_row + slab_row;
      const Val<u64> row_offset = mul_wide(row, c.matrix.stride);
      for (const Strip& strip : strips) {
        const Val<bool> is_in_c = (row < c.matrix.rows) & strip.is_in_c;
        const Global<std::byte> place = strip.top.advanced(row_offset, element);
        const Vals<f32> sums = load_floats(slab.at(slab_row, strip.slab_col), Type::F32, width);
        const Vals<f32> old = load_floats(place, type, width, is_in_c & reads_c);
        Vals<f32> results;
        for (std::size_t j = 0; j < sums.size(); ++j) {
          results.push_back(epilogue.apply(
              sums[j], old[j], epilogue.bias ? std::optional(strip.bias[j]) : std::nullopt));
        }
        store_floats(place, type, results, is_in_c);
      }
    });
  }
}

}  // namespace ptxgen::kernels
