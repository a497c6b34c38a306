#include "gemm/promotion.hpp"
#include "gemm/slab_writer.hpp"
#include "gemm/warp_product.hpp"

namespace ptxgen::kernels {
namespace {

/// As many of a warp's rows as fit some bytes.
Extent slab_within(Extent warp, int bytes) {
  while (warp.rows > WarpProduct::kRowGroup && SlabWriter::format(warp).bytes() > bytes)
    warp.rows /= 2;
  return warp;
}

}  // namespace

void multiply_tiles(Builder& k, const GemmInputs& in, const Tiling& tiling) {
  const GemmSpec& spec = in.spec;
  const BlockWork work = BlockWork::find(k, in, tiling);
  const GlobalMatrix& a = work.a;
  const GlobalMatrix& b = work.b;
  const WarpTile warp = WarpTile::of(k, tiling.block, tiling.warps);

  const std::unique_ptr<WarpProduct> product = WarpProduct::make(k, spec, warp);
  const TileFormat a_format =
      product->format_of_a({spec.type, {tiling.block.rows, tiling.depth}, a.layout});
  const TileFormat b_format =
      product->format_of_b({b_type(spec), {tiling.depth, tiling.block.cols}, b.layout});

  RegisterTile& sums = product->sums();
  std::optional<Promotion> promotion;
  if (is_fp8(spec.type)) promotion.emplace(in, sums, work.row + warp.row, work.col + warp.col);

  k.shared_scope([&] {
    Pipeline pipe(k, tiling.stages);
    const Ring a_tiles = pipe.ring("a_tiles", a_format);
    const Ring b_tiles = pipe.ring("b_tiles", b_format);
    const auto fill = [&](const Stage& stage, const Val<u32>& step) {
      const Val<u32> depth = step * tiling.depth;
      copy_async(a_tiles[stage], a.at(work.row, depth));
      copy_async(b_tiles[stage], b.at(depth, work.col));
    };
    const auto fetch = [&](const Stage& stage, int slice, int buffer) {
      product->fetch(a_tiles[stage], b_tiles[stage], slice * product->slice_depth(), buffer);
    };
    const auto multiply = [&](int buffer) { product->multiply(buffer); };
    const auto promote = [&](const Val<u32>& step) {
      if (RegisterTile* partial = product->partial_sums()) {
        promotion.value().add(*partial, promotion.value().factors(step));
        partial->clear();
      }
    };
    pipe.run(count_pieces(a.cols, tiling.depth), fill,
             {tiling.depth / product->slice_depth(), fetch, multiply, promote});
  });

  if (promotion) promotion->finish();
  const Val<u32> first_row = work.row + warp.row;
  if (in.split) {
    k.comment("Store this part. The last block to arrive adds them all.");
    const auto has_row = [&](int i) { return first_row + sums.row(i) < in.m; };
    k.return_if(!in.split->add_up(sums, has_row, work.meeting, work.part));
  }

  k.comment("Scale, add, activate and store.");
  const int warps = k.threads() / kWarpSize;
  const int room = tiling.stages * (a_format.bytes() + b_format.bytes()) / warps;
  const SlabWriter writer(k, slab_within(warp.extent, room), warps, k.warp_index());
  const Epilogue epilogue(in, work.item, a.rows);
  writer.write(sums, SlabWriter::Sums::Raw, epilogue, first_row, work.col + warp.col);
}

}  // namespace ptxgen::kernels
