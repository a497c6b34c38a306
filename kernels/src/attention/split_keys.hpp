// Decoding: blocks share out a tile's keys, and the last to finish joins their softmaxes.
#pragma once

#include "attention/call.hpp"
#include "attention/scores.hpp"

namespace ptxgen::kernels {

/// What a call takes, with tiles of that many rows.
Split::Needs needs_of_split(const AttentionSpec& spec, const AttentionSizes& sizes, int tile_rows);

/// One part's share of a tile's keys, in whole steps.
KeyRange keys_of_part(const QueryTile& tile, const Val<u32>& part, int step);

/// Stores a warp's rows of one part: their sums of weighted values, not yet divided.
void store_part(RegisterTile& results, const QueryTile& of_warp, OnlineSoftmax& softmax,
                const Val<u32>& part);

/// Writes a tile's output from all its parts, with every thread of the block.
void merge_parts(const QueryTile& tile);

}  // namespace ptxgen::kernels
