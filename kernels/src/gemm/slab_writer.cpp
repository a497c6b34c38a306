#include "gemm/slab_writer.hpp"

#include <algorithm>

namespace ptxgen::kernels {
namespace {

/// The columns that a lane takes with one store, in every row of its own.
struct Strip {
  Val<u32> slab_col;
  Val<u32> col;
  Val<bool> exists;
  Vals<f32> bias;
};

}  // namespace

/// With this padding, the four rows that a half-warp writes at once fall in different banks.
TileFormat SlabWriter::format(Extent slab) { return {Type::F32, slab, Layout::RowMajor, 8}; }

SlabWriter::SlabWriter(Builder& k, Extent slab, int warps, const Val<u32>& warp)
    : k_(k),
      slab_(k.shared_bytes("slabs", static_cast<std::size_t>(warps),
                           static_cast<std::size_t>(format(slab).bytes()), 16)
                .advanced(warp, format(slab).bytes()),
            format(slab)) {}

void SlabWriter::write(RegisterTile& sums, Sums state, const Epilogue& epilogue,
                       const Val<u32>& first_row, const Val<u32>& first_col) const {
  const GemmInputs& in = epilogue.inputs();
  const Extent slab = slab_.format().extent;
  const AxisLayout& rows = sums.layout().rows;
  const int width = output_width(in.spec);
  const int lanes_across = std::min(slab.cols / width, kWarpSize);
  const Val<u32> lane = k_.lane();
  const Val<u32> lane_row = lane / lanes_across;
  const Val<u32> warp_row = first_row + rows.first(k_.warp_index() * kWarpSize);

  const auto empty_slab = [&](const std::vector<Strip>& strips, int top) {
    k_.for_(0, slab.rows, kWarpSize / lanes_across, [&](const Val<u32>& i) {
      const Val<u32> slab_row = i + lane_row;
      const Val<u32> row = warp_row + top + slab_row;
      for (const Strip& strip : strips) {
        const Val<bool> exists = (row < epilogue.c().rows) & strip.exists;
        const Epilogue::Place place = epilogue.at(row, strip.col);
        const Vals<f32> values = load_floats(slab_.at(slab_row, strip.slab_col), Type::F32, width);
        state == Sums::Raw ? epilogue.write(values, strip.bias, place, exists)
                           : store_floats(place.c, output_type(in.spec), values, exists);
      }
    });
  };

  for (int left = 0; left < sums.layout().cols.length(); left += slab.cols) {
    std::vector<Strip> strips;
    for (int first = 0; first < slab.cols; first += lanes_across * width) {
      const Val<u32> slab_col = lane % lanes_across * width + first;
      const Val<u32> col = first_col + left + slab_col;
      strips.push_back({slab_col, col, col < in.n,
                        state == Sums::Raw ? epilogue.load_bias(col, width) : Vals<f32>()});
    }
    for (int i = 0; i < sums.own_rows(); ++i) {
      const int top = rows.step(i);
      if (top % slab.rows != 0) continue;
      if (top != 0 || left != 0) k_.warp_barrier();
      sums.store(slab_, top, left);
      k_.warp_barrier();
      empty_slab(strips, top);
    }
  }
}

}  // namespace ptxgen::kernels
