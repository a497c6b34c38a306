#include "gemm/slab_writer.hpp"
#include "gemm/warp_product.hpp"

namespace ptxgen::kernels {
namespace {

struct Corner {
  Val<u32> row;
  Val<u32> col;
};

/// Where this block's tile of C begins. Blocks run down bands of a few tile rows, so that those
/// which run together share rows of A and columns of B in the L2 cache.
Corner block_corner(const Val<u32>& block, const GemmInputs& in, Extent tile) {
  constexpr int kBandRows = 8;
  const Val<u32> rows = count_pieces(in.m, tile.rows);
  const TilePlace place = place_in_bands(block, rows, count_pieces(in.n, tile.cols), kBandRows);
  return {place.row * tile.rows, place.col * tile.cols};
}

/// As many of a warp's rows as fit some bytes.
Extent slab_within(Extent warp, int bytes) {
  while (warp.rows > WarpProduct::kRowGroup && SlabWriter::format(warp).bytes() > bytes)
    warp.rows /= 2;
  return warp;
}

}  // namespace

void multiply_tiles(Builder& k, const GemmInputs& in, const Tiling& tiling) {
  const GemmSpec& spec = in.spec;
  const BlockWork work = BlockWork::find(k, in, tiling.depth);
  const GlobalMatrix& a = work.a;
  const GlobalMatrix& b = work.b;
  const Corner corner = block_corner(work.tile, in, tiling.block);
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
    pipe.run(count_pieces(a.cols, tiling.depth), fill,
             {tiling.depth / product->slice_depth(), fetch, multiply});
  });

  RegisterTile& sums = product->sums();
  const Val<u32> first_row = corner.row + warp.row;
  if (in.split) {
    k.comment("Store this part. The last block to arrive adds them all.");
    const auto has_row = [&](int i) { return first_row + sums.row(i) < in.m; };
    k.return_if(!in.split->add_up(sums, has_row, work.meeting, work.part));
  }

  k.comment("Scale, add, activate and store.");
  const int warps = k.threads() / kWarpSize;
  const int room = tiling.stages * (a_format.bytes() + b_format.bytes()) / warps;
  const SlabWriter writer(k, slab_within(warp.extent, room), warps, k.warp_index());
  const Epilogue epilogue(in, work.item);
  writer.write(sums, SlabWriter::Sums::Raw, epilogue, first_row, corner.col + warp.col);
}

}  // namespace ptxgen::kernels
