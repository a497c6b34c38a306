// GEMM for a few rows. Each element of B is used only that often, so it goes straight from global
// memory to registers, and the time is that of reading B once.
#include "gemm/epilogue.hpp"

namespace ptxgen::kernels {
namespace {

/// Reads in flight for each thread.
constexpr int kUnrolled = 4;

/// `count` consecutive elements of a stored row (or column), or zeros outside the matrix.
Vals<f32> read(const GlobalMatrix& matrix, const Val<u32>& row, const Val<u32>& col, int count) {
  const bool is_row_major = matrix.layout == Layout::RowMajor;
  const Val<bool> has_row = row < matrix.rows;
  const Val<bool> exists = has_row & (col < matrix.cols);
  const Val<u64> line = mul_wide(is_row_major ? row : col, matrix.stride);
  return load_floats(
      matrix.data.advanced(line + cast<u64>(is_row_major ? col : row), size_of(matrix.element)),
      matrix.element, count, exists);
}

Vals<f32> read_along_row(const GlobalMatrix& matrix, int row, const Val<u32>& col, int count) {
  if (matrix.layout == Layout::RowMajor) return read(matrix, constant<u32>(row), col, count);
  Vals<f32> values;
  for (int i = 0; i < count; ++i) values.push_back(read(matrix, constant<u32>(row), col + i, 1)[0]);
  return values;
}

}  // namespace

void multiply_vectors(Builder& k, const GemmInputs& in, const Tiling& tiling) {
  const BlockWork work = BlockWork::find(k, in, tiling);
  const bool runs_along_k = in.spec.trans_b;
  const int width = in.spec.input_alignment / size_of(in.spec.type);
  const int own_cols = runs_along_k ? 1 : width;
  const int own_depth = runs_along_k ? width : 1;
  const int across = tiling.block.cols / own_cols;
  const int deep = tiling.depth / own_depth;
  const int tile_size = tiling.block.rows * tiling.block.cols;

  const Val<u32> thread = k.thread_x();
  const Val<u32> layer = runs_along_k ? thread % deep : thread / across;
  const Val<u32> tile_col = (runs_along_k ? thread / deep : thread % across) * own_cols;
  const Val<u32>& first_col = work.col;

  std::vector<std::vector<Var<f32>>> sums(static_cast<std::size_t>(tiling.block.rows));
  for (std::vector<Var<f32>>& row : sums) {
    for (int j = 0; j < own_cols; ++j) row.push_back(k.var<f32>(0.0F, "sum"));
  }
  k.comment("The main loop.");
  k.for_(layer * own_depth, work.a.cols, kUnrolled * tiling.depth, [&](const Val<u32>& first) {
    std::vector<Vals<f32>> of_b;
    of_b.reserve(kUnrolled);
    for (int u = 0; u < kUnrolled; ++u) {
      const Val<u32> depth = first + u * tiling.depth;
      of_b.push_back(read(work.b, depth, first_col + tile_col, width));
    }
    for (int u = 0; u < kUnrolled; ++u) {
      const Vals<f32>& b = of_b[static_cast<std::size_t>(u)];
      for (std::size_t i = 0; i < sums.size(); ++i) {
        const Vals<f32> a =
            read_along_row(work.a, static_cast<int>(i), first + u * tiling.depth, own_depth);
        for (std::size_t l = 0; l < b.size(); ++l) {
          Var<f32>& sum = sums[i][runs_along_k ? 0 : l];
          sum = fma(a[runs_along_k ? l : 0], b[l], sum);
        }
      }
    }
  });

  k.comment("Add up the layers in order, and finish C.");
  const int pitch = tile_size + 1;  // so that a warp's layers fall in different banks
  const Shared<f32> layers =
      k.shared<f32>("layers", static_cast<std::size_t>(deep) * static_cast<std::size_t>(pitch));
  const Shared<f32> own = layers + fma(layer, pitch, tile_col);
  for (std::size_t i = 0; i < sums.size(); ++i) {
    for (std::size_t j = 0; j < sums[i].size(); ++j)
      store(own + (i * static_cast<std::size_t>(tiling.block.cols) + j), sums[i][j]);
  }
  k.barrier();

  // The tile's elements lie end to end, and threads take them in turn.
  RegisterTile totals(k, {{{{k.threads(), 1}}, ceil_div(tile_size, k.threads())}, {}});
  const auto row_of = [&](int i) { return totals.row(i) / tiling.block.cols; };
  const auto col_of = [&](int i) { return first_col + totals.row(i) % tiling.block.cols; };
  const auto exists = [&](int i) {
    const Val<bool> has_row = row_of(i) < in.m;
    return has_row & (col_of(i) < in.n);
  };
  for (int i = 0; i < totals.own_rows(); ++i) {
    k.if_(exists(i), [&] {
      for (int l = 0; l < deep; ++l) totals.own(i, 0) += load(layers + totals.row(i) + l * pitch);
    });
  }
  if (in.split) k.return_if(!in.split->add_up(totals, exists, work.meeting, work.part));
  const Epilogue epilogue(in, work.item, in.m);
  for (int i = 0; i < totals.own_rows(); ++i) {
    const Val<u32> row = row_of(i);
    const Vals<f32> bias = epilogue.load_bias(col_of(i), 1);
    const Epilogue::Place place = epilogue.at(row, col_of(i));
    epilogue.write({totals.own(i, 0)}, bias, place, exists(i));
  }
}

}  // namespace ptxgen::kernels
