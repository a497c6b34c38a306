#include "gemm/inputs.hpp"

#include <fmt/format.h>

#include "checks.hpp"
#include "gemm/row_tiles.hpp"

namespace ptxgen::kernels {

View GemmInputs::operand(const Global<std::byte>& data, std::size_t which, const Val<u32>& rows,
                         const Val<u32>& cols, bool is_transposed) const {
  return {in,
          data,
          {{.size = which == 0 ? items : batch, .stride = batch_strides[which], .may_repeat = true},
           {is_transposed ? cols : rows, row_strides[which]},
           {is_transposed ? rows : cols, 1}},
          View::Access::Read,
          spec.input_alignment};
}

std::optional<View> GemmInputs::view_of_bias() const {
  if (!bias_data) return std::nullopt;
  return View(in, *bias_data, {{n, 1}}, View::Access::Read,
              alignment_as(bias_type(spec), spec.output_alignment, output_type(spec)));
}

std::optional<View> GemmInputs::declare_residual() const {
  if (!spec.residual) return std::nullopt;
  const Global<std::byte> data = in.buffer("residual", *spec.residual);
  const Val<u32> row_stride = in.scalar<u32>("ldr");
  const Val<u64> batch_stride = in.scalar<u64>("stride_r");
  return View(in, data, {{items, batch_stride}, {m, row_stride}, {n, 1}}, View::Access::ReadInPlace,
              alignment_as(*spec.residual, spec.output_alignment, output_type(spec)));
}

std::optional<View> GemmInputs::declare_scale(const std::string& name, bool is_of_a) const {
  if (spec.scaling == GemmScaling::None) return std::nullopt;
  const bool has_blocks = spec.scaling == GemmScaling::Blocks;
  const Val<u32> along_k = has_blocks ? count_pieces(k, kScaleBlock) : constant<u32>(1);
  const Val<u32> along_n = has_blocks ? count_pieces(n, kScaleBlock) : n;
  const Global<std::byte> data = in.buffer(name, Type::F32);
  const Val<u32> row_stride = in.scalar<u32>(name + "_row_stride");
  const Val<u32> col_stride = in.scalar<u32>(name + "_col_stride");
  return View(in, data,
              {{is_of_a ? m : along_k, row_stride}, {is_of_a ? along_k : along_n, col_stride}});
}

void describe_problem(Builder& k, const GemmSpec& spec) {
  k.describe(fmt::format("c = {}(alpha * a * b + beta * c{}){}, row-major, summed in f32",
                         spec.activation == Activation::None ? "" : name_of(spec.activation),
                         spec.bias ? " + bias" : "", spec.residual ? " + residual" : ""));
  if (spec.scaling != GemmScaling::None) {
    k.describe(spec.scaling == GemmScaling::Blocks
                   ? "Scales: one for each 1x128 of a, and each 128x128 of b"
                   : "Scales: one for each row of a, and each column of b");
  }
  if (spec.grouped) k.describe("Groups: b[i] goes with the rows of a and c that end at offsets[i]");
  if (spec.epilogue) k.describe("An epilogue of the caller's follows the activation");
  k.describe(
      fmt::format("Operands: a is {}, b is {} and c is m x n; ld* and stride_* count elements",
                  spec.trans_a ? "k x m" : "m x k", spec.trans_b ? "n x k" : "k x n"));
  k.describe(fmt::format("Alignment of addresses, strides and rows: {} bytes for a and b, {} for c",
                         spec.input_alignment, spec.output_alignment));
}

BlockWork BlockWork::find(Builder& k, const GemmInputs& in, const Tiling& tiling) {
  // Blocks run down bands of a few tile rows, so that those which run together share rows of A and
  // columns of B in the L2 cache.
  constexpr int kBandRows = 8;
  const int step = tiling.depth;
  k.comment("Find this block's matrices and its tile.");
  const GemmSpec& spec = in.spec;
  const Val<u32> layer = k.block_z();
  const Val<u32> rows_before = layer * k.grid_y();
  const Val<u32> item = rows_before + k.block_y();
  k.return_if(item >= in.items);

  const Val<u32> one = constant<u32>(1);
  const Val<u32> parts = in.split ? in.split->parts() : one;
  const Vals<u32> place = unravel(k.block_x(), {parts});
  const Val<u32> each = in.split ? count_pieces(count_pieces(in.k, step), parts) * step : in.k;
  const Val<u32> first = in.split ? min(place[1] * each, in.k) : constant<u32>(0);
  const Val<u32> depth = in.split ? min(in.k - first, each) : in.k;
  const Val<u32> meeting = in.split ? fma(item, k.grid_x() / parts, place[0]) : place[0];

  const RowTiles rows(k, in, tiling.block.rows);
  const Val<u32> cols = count_pieces(in.n, tiling.block.cols);
  if (spec.grouped) k.return_if(place[0] >= rows.count() * cols);
  const TilePlace tile = spec.schedule.vector_rows != 0
                             ? TilePlace{constant<u32>(0), place[0]}
                             : place_in_bands(place[0], rows.count(), cols, kBandRows);
  const RowTiles::Tile own = rows.find(tile.row, item);

  const Val<u32> own_depth = select(own.has_product, depth, 0U);
  const auto part_of = [&](const GlobalMatrix& whole, bool is_a) {
    const bool k_is_outer = (whole.layout == Layout::RowMajor) != is_a;
    const Val<u64> skipped =
        in.split ? mul_wide(first, k_is_outer ? whole.stride : one) : constant<u64>(0);
    return whole.viewing(whole.data.advanced(skipped, size_of(spec.type)),
                         is_a ? own.end : own_depth, is_a ? own_depth : whole.cols);
  };
  return {part_of(in.a.matrix({item}, layout_of(spec.trans_a)), true),
          part_of(in.b.matrix({own.item_of_b}, layout_of(spec.trans_b)), false),
          item,
          own.first,
          tile.col * tiling.block.cols,
          place[1],
          meeting};
}

}  // namespace ptxgen::kernels
