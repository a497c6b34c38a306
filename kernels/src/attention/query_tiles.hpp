// Which queries each block of the sm_90a kernel takes, and when.
#pragma once

#include "attention/inputs.hpp"

namespace ptxgen::kernels {

/// The tiles of queries, over all heads. They are dealt a band of heads at a time.
struct QueryTiles {
  /// The part of the L2 cache that the keys and values of a band of heads may fill.
  static constexpr int kCacheBytes = 32 << 20;

  Builder& k;
  const Inputs& in;
  const WgmmaAttentionTiling& tiling;

  Val<u32> heads = in.kv_heads * in.spec.group;
  Val<u32> all_heads = in.batch * heads;
  Val<u32> in_head = count_pieces(in.queries, tiling.rows);
  Val<u32> cached_heads = kCacheBytes / (2 * in.spec.head_dim * size_of(in.spec.type)) / in.keys;
  Val<u32> band = max(min(cached_heads, in.batch* in.kv_heads), 1) * in.spec.group;
  TileScheduler scheduler{k, all_heads* in_head};

  struct Tile {
    Val<u32> item;
    Val<u32> head;
    Val<u32> row;
    Val<u32> steps;
  };

  /// With the causal mask the last queries take longest. They go first in the last band, and in
  /// every other one before it, so that neighbours in rank cost alike and blocks end together.
  Tile tile(const Val<u32>& round) const {
    const TilePlace place = place_in_bands(scheduler.tile(round), all_heads, in_head, band);
    const Val<u32> last_band = (all_heads - 1) / band;
    const Val<bool> is_descending = ((last_band - place.row / band) & 1) == 0;
    const Val<u32> row = select(is_descending, in_head - 1 - place.col, place.col) * tiling.rows;
    const Val<s32> keys = max(keys_seen_by(row + (tiling.rows - 1)), 1);
    const Vals<u32> ranks = unravel(place.row, {heads});
    return {ranks[0], ranks[1], row, count_pieces(cast<u32>(keys), tiling.keys)};
  }

  /// It may be negative.
  Val<s32> keys_seen_by(const Val<u32>& query) const {
    const Val<s32> keys = cast<s32>(in.keys);
    return in.spec.causal ? min(cast<s32>(query + 1 - in.queries) + keys, keys) : keys;
  }
};

}  // namespace ptxgen::kernels
