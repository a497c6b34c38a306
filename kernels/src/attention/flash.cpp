// FlashAttention-2's forward pass. The warps of a block share tiles of K and V and divide the rows
// of Q; scores, weights and results stay in registers.
#include "attention/flash.hpp"

#include <fmt/format.h>

#include "attention/products.hpp"
#include "attention/split_keys.hpp"

namespace ptxgen::kernels {
namespace {

/// K or V. It ends with the block's keys, so that whatever a cache holds beyond reads as zeros.
GlobalMatrix cache_of(const View& cache, const QueryTile& tile, const Val<u32>& kv_head,
                      const KeyRange& keys) {
  const bool is_paged = tile.in.block_table.has_value();
  const Val<u32> zero = constant<u32>(0);
  const GlobalMatrix first = cache.matrix({zero, zero});
  GlobalMatrix matrix = first.viewing(
      cache.at({is_paged ? zero : tile.sequence.item, kv_head, tile.sequence.first_key}),
      cast<u32>(keys.end), first.cols);
  if (!is_paged) return matrix;
  matrix.gather = [&cache, &tile, zero](const Val<u32>& key, const Val<bool>& exists) {
    return cache.offset({page_of(tile, key, exists), zero, key % tile.in.spec.page_size});
  };
  return matrix;
}

void describe(Builder& k, const AttentionSpec& spec, const AttentionTiling& tiling) {
  describe_problem(k, spec);
  k.describe(fmt::format("Tiles: {} rows by {} keys, {}", tiling.rows(), tiling.keys,
                         tiling.has_tensor_cores ? "on tensor cores" : "in f32 registers"));
  k.describe(fmt::format(
      fmt::runtime(spec.packed ? "Grid: x = (queries * {} / {} + batch + 1) * kv_heads{}"
                               : "Grid: x = ceil(queries * {} / {}) * kv_heads * batch{}"),
      spec.group, tiling.rows(), spec.schedule.splits ? " * splits" : ""));
}

}  // namespace

Kernel flash_attention(const AttentionSpec& spec, const AttentionTiling& tiling, Target target) {
  Builder k(entry_name(spec), target, {static_cast<u32>(tiling.warps * kWarpSize)});
  k.min_blocks_per_sm(1);
  describe(k, spec, tiling);
  k.await_earlier_kernel();
  const AttentionInputs in{k, spec};

  const TileShape shape{tiling.rows(), spec.group};
  const Val<u32> slots = shape.slots(in);
  const Vals<u32> piece = unravel(k.block_x(), {in.split ? in.split->parts() : constant<u32>(1)});
  const Vals<u32> place = unravel(piece[0], {in.kv_heads, slots});
  const Val<u32>& part = piece[1];
  const Val<u32>& kv_head = place[1];
  const Val<u32> first_head = kv_head * spec.group;
  // The last rows see the most keys, so they go first.
  const QueryTile tile = QueryTile::find(in, shape, spec.packed ? constant<u32>(0) : place[0],
                                         first_head, slots - 1 - place[2]);
  k.return_if(tile.is_empty());
  const KeyRange seen = in.split ? keys_of_part(tile, part, tiling.keys) : tile.keys();
  const GlobalMatrix keys = cache_of(in.k, tile, kv_head, seen);
  const GlobalMatrix values = cache_of(in.v, tile, kv_head, seen);

  const SharedTile q_tile(k, "q_tile", tiling.format(tiling.rows()));
  copy(q_tile, tile.rows_of(in.q).at(tile.first_row, 0));

  const Val<u32> warp_row = k.warp_index() * tiling.warp_rows;
  const QueryTile own = tile.part(warp_row, tiling.warp_rows);
  // With few queries most warps have no rows, and only help to copy.
  const Val<bool> has_rows =
      spec.schedule.few_queries ? own.has(own.first_row) : constant<bool>(true);
  Products products(k, tiling);
  Accumulator scores(k, {tiling.warp_rows, tiling.keys});
  Accumulator results(k, {tiling.warp_rows, tiling.value_width});
  OnlineSoftmax softmax(k, scores.own_rows(), deferred_scale(in));

  Pipeline pipe(k, 2);
  pipe.keep_rings();
  const TileFormat wide = tiling.format(tiling.keys);
  const Ring tiles = pipe.ring(
      "kv_tiles", spec.cache ? TileFormat{*spec.cache, wide.extent, Layout::RowMajor, 0} : wide);
  // All the warps widen an fp8 tile, even where only one has rows.
  const std::optional<SharedTile> widened =
      spec.cache ? std::optional(SharedTile(k, "wide_tile", wide)) : std::nullopt;
  const auto operand_in = [&](const Stage& stage) -> SharedTile {
    if (!widened) return tiles[stage];
    copy(*widened, tiles[stage]);
    k.barrier();
    return *widened;
  };
  const auto first_key = [&](const Val<u32>& step) {
    return seen.begin + cast<s32>(step * tiling.keys);
  };
  const auto fetch = [&](const GlobalMatrix& cache) {
    return [&](const Stage& stage, const Val<u32>& step) {
      copy_async(tiles[stage], cache.at(cast<u32>(first_key(step)), 0));
    };
  };
  std::optional<MaskBits> bits;
  if (spec.mask_mod) bits.emplace(k, scores);
  std::optional<Val<bool>> has_work;
  const auto score = [&](const Stage& stage, const Val<u32>& step) {
    const SharedTile of_keys = operand_in(stage);
    has_work.emplace(bits ? k.ballot(bits->ask(own, first_key(step))) != 0 : has_rows);
    k.if_(*has_work, [&] {
      products.score(scores, q_tile, warp_row, of_keys, tiling.key_width);
      cap_scores(scores, in);
      mask_scores(scores, own, first_key(step), bits);
    });
  };
  const auto weigh = [&](const Stage& stage, const Val<u32>& /*step*/) {
    const SharedTile of_values = operand_in(stage);
    k.if_(has_work.value(), [&] {
      softmax.absorb(scores, results);
      products.weigh(results, scores, of_values);
    });
  };
  const Val<u32> steps = count_pieces(cast<u32>(seen.end - seen.begin), tiling.keys);
  pipe.run(steps, {{fetch(keys), score}, {fetch(values), weigh}});

  if (in.split) {
    k.comment("Store this part. The last block to arrive merges them all.");
    store_part(results, own, softmax, part);
    k.return_if(!in.split->arrive(piece[0]));
    merge_parts(tile);
  } else {
    k.comment("Divide and store.");
    results *= finish_rows(results, own, softmax);
    results.store(own.rows_of(in.o).at(own.first_row, 0));
  }
  return k.finish([spec, rows = tiling.rows()](const Call& call) {
    const s64 splits = spec.schedule.splits ? call.get<s64>("splits") : 1;
    return Dim3{AttentionSizes::read(spec, call).tiles(rows, spec.group, splits)};
  });
}

}  // namespace ptxgen::kernels
