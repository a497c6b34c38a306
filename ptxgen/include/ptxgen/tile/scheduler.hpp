// Which block takes which tile.
#pragma once

#include <ptxgen/dsl/builder.hpp>

namespace ptxgen {

/// Deals tiles out to blocks that stay for the whole kernel, so that one tile's loads can overlap
/// the end of the one before. The blocks of a cluster get the same tiles.
///
/// Every other round is dealt backwards, which evens out tiles that are sorted by their cost.
class TileScheduler {
 public:
  /// `tiles` is below 2^31.
  TileScheduler(Builder& k, Arg<u32> tiles);

  /// A block for each processor, or fewer if there are not that many tiles.
  static Dim3 grid(u32 tiles, int processors, int cluster_blocks = 1);

  /// How many tiles this block has.
  const Val<u32>& rounds() const { return rounds_; }
  Val<u32> tile(Arg<u32> round) const;

 private:
  Val<u32> count_rounds(const Val<u32>& tiles) const;

  Val<u32> takers_;
  Val<u32> rank_;
  Val<u32> rounds_;
};

struct TilePlace {
  Val<u32> row;
  Val<u32> col;
};

/// The place of a tile in a grid of them that is walked in bands of rows, each column by column.
/// Tiles that are close in rank then share their rows and columns in the L2 cache.
TilePlace place_in_bands(Arg<u32> rank, Arg<u32> rows, Arg<u32> cols, Arg<u32> band_rows);

}  // namespace ptxgen
