#include <fmt/core.h>

#include "gemm/call.hpp"
#include "gemm/epilogue.hpp"

namespace ptxgen::kernels {
namespace {

/// The kernel's parameters, declared in the order in which arguments() passes them.
struct Inputs {
  Builder& in;
  const GemmSpec& spec;

  Global<std::byte> a = in.buffer("a", spec.type);
  Global<std::byte> b = in.buffer("b", spec.type);
  Global<std::byte> c = in.buffer("c", output_type(spec));
  std::optional<Global<std::byte>> bias =
      spec.bias ? std::optional(in.buffer("bias", output_type(spec))) : std::nullopt;
  Val<u32> m = in.scalar<u32>("m");
  Val<u32> n = in.scalar<u32>("n");
  Val<u32> k = in.scalar<u32>("k");
  Val<u32> batch = in.scalar<u32>("batch");
  Val<u32> lda = in.scalar<u32>("lda");
  Val<u32> ldb = in.scalar<u32>("ldb");
  Val<u32> ldc = in.scalar<u32>("ldc");
  Val<u64> stride_a = in.scalar<u64>("stride_a");
  Val<u64> stride_b = in.scalar<u64>("stride_b");
  Val<u64> stride_c = in.scalar<u64>("stride_c");
  Val<f32> alpha = in.scalar<f32>("alpha");
  Val<f32> beta = in.scalar<f32>("beta");
};

struct Corner {
  Val<u32> row;
  Val<u32> col;
};

/// Where this block's tile of C begins. Blocks run down bands of a few tile rows, so that those
/// which run together share rows of A and columns of B in the L2 cache.
Corner block_corner(Builder& k, const Inputs& in, Extent tile) {
  constexpr int kBandRows = 8;
  const Val<u32> block = k.block_x();
  const Val<u32> band_size = count_pieces(in.n, tile.cols) * kBandRows;
  const Val<u32> band = block / band_size;
  const Val<u32> within = block - band * band_size;
  const Val<u32> first_row = band * kBandRows;
  const Val<u32> band_rows = min(count_pieces(in.m, tile.rows) - first_row, kBandRows);
  const Val<u32> col = within / band_rows;
  const Val<u32> row = first_row + (within - col * band_rows);
  return {row * tile.rows, col * tile.cols};
}

void describe(Builder& k, const GemmSpec& spec, const Tiling& tiling) {
  k.describe(fmt::format("c = {}(alpha * a * b + beta * c{}), row-major, summed in f32",
                         spec.activation == Activation::None ? "" : name_of(spec.activation),
                         spec.bias ? " + bias" : ""));
  k.describe(
      fmt::format("Operands: a is {}, b is {} and c is m x n; ld* and stride_* count elements",
                  spec.trans_a ? "k x m" : "m x k", spec.trans_b ? "n x k" : "k x n"));
  k.describe(fmt::format("Alignment of addresses, strides and rows: {} bytes for a and b, {} for c",
                         spec.input_alignment, spec.output_alignment));
  k.describe(fmt::format("Tiles: {}x{}x{} in {} stages, {}", tiling.block.rows, tiling.block.cols,
                         tiling.depth, tiling.stages,
                         choose_variant(spec, k.target()) == GemmVariant::Tiled
                             ? "in f32 registers"
                             : "on tensor cores"));
  k.describe(fmt::format("Grid: x = ceil(m / {}) * ceil(n / {}), and y * z >= batch",
                         tiling.block.rows, tiling.block.cols));
}

Layout layout_of(bool is_transposed) {
  return is_transposed ? Layout::ColumnMajor : Layout::RowMajor;
}

}  // namespace

Kernel gemm(const GemmSpec& spec, Target target) {
  const Tiling tiling = choose_tiling(spec, target);
  Builder k("gemm", target, {static_cast<u32>(tiling.threads())});
  k.min_blocks_per_sm(tiling.blocks_per_sm);
  describe(k, spec, tiling);
  const Inputs in{k, spec};

  k.comment("Find this block's matrices and its tile.");
  const Val<u32> layer = k.block_z();
  const Val<u32> item = layer * k.grid_y() + k.block_y();
  k.return_if(item >= in.batch);
  const auto of_item = [&](const Global<std::byte>& first, const Val<u64>& stride, Type type) {
    return first.advanced(cast<u64>(item) * stride, size_of(type));
  };
  const Type output = output_type(spec);
  const GlobalMatrix a{of_item(in.a, in.stride_a, spec.type),
                       spec.type,
                       layout_of(spec.trans_a),
                       in.m,
                       in.k,
                       in.lda,
                       spec.input_alignment};
  const GlobalMatrix b{of_item(in.b, in.stride_b, spec.type),
                       spec.type,
                       layout_of(spec.trans_b),
                       in.k,
                       in.n,
                       in.ldb,
                       spec.input_alignment};
  const Corner corner = block_corner(k, in, tiling.block);
  const WarpTile warp = WarpTile::of(k, tiling.block, tiling.warps);

  const std::unique_ptr<WarpProduct> product = WarpProduct::make(k, spec, warp);
  const TileFormat a_format =
      product->format_of_a({spec.type, {tiling.block.rows, tiling.depth}, a.layout});
  const TileFormat b_format =
      product->format_of_b({spec.type, {tiling.depth, tiling.block.cols}, b.layout});

  k.shared_scope([&] {
    Pipeline pipe(k, tiling.stages);
    const Ring a_tiles = pipe.ring("a_tiles", a_format);
    const Ring b_tiles = pipe.ring("b_tiles", b_format);
    const auto fill = [&](const Stage& stage, const Val<u32>& step) {
      const Val<u32> depth = step * tiling.depth;
      copy_async(a_tiles[stage], a.at(corner.row, depth));
      copy_async(b_tiles[stage], b.at(depth, corner.col));
    };
    const auto fetch = [&](const Stage& stage, int slice, int buffer) {
      product->fetch(a_tiles[stage], b_tiles[stage], slice * product->slice_depth(), buffer);
    };
    const auto multiply = [&](int buffer) { product->multiply(buffer); };
    pipe.run(count_pieces(in.k, tiling.depth), fill,
             {tiling.depth / product->slice_depth(), fetch, multiply});
  });

  k.comment("Scale, add, activate and store.");
  const GlobalMatrix c{of_item(in.c, in.stride_c, output),
                       output,
                       Layout::RowMajor,
                       in.m,
                       in.n,
                       in.ldc,
                       spec.output_alignment};
  write_out(k, *product, warp.extent, {in.alpha, in.beta, in.bias, spec.activation},
            c.at(corner.row + warp.row, corner.col + warp.col),
            tiling.stages * (a_format.bytes() + b_format.bytes()));

  return k.finish([spec, tiling](const Call& call) { return plan_grid(spec, tiling, call); });
}

}  // namespace ptxgen::kernels
