#include <algorithm>
#include <ptxgen/dsl/math.hpp>
#include <ptxgen/tile/scheduler.hpp>

namespace ptxgen {

TileScheduler::TileScheduler(Builder& k, Arg<u32> tiles)
    : takers_(k.grid_x() / k.cluster_blocks()),
      rank_(k.block_x() / k.cluster_blocks()),
      rounds_(count_rounds(Val<u32>(tiles))) {}

Dim3 TileScheduler::grid(u32 tiles, int processors, int cluster_blocks) {
  const int blocks = std::max(cluster_blocks, 1);
  return {std::min(tiles, static_cast<u32>(std::max(processors / blocks, 1))) *
          static_cast<u32>(blocks)};
}

Val<u32> TileScheduler::tile(Arg<u32> round) const {
  const Val<u32> number(round);
  const Val<u32> backwards = takers_ - 1 - rank_;
  return fma(number, takers_, select((number & 1) == 0, rank_, backwards));
}

Val<u32> TileScheduler::count_rounds(const Val<u32>& tiles) const {
  const Val<u32> whole = tiles / takers_;
  return whole + select(tile(whole) < tiles, 1U, 0U);
}

TilePlace place_in_bands(Arg<u32> rank, Arg<u32> rows, Arg<u32> cols, Arg<u32> band_rows) {
  const Val<u32> tile(rank);
  const Val<u32> band_size = Val<u32>(cols) * band_rows;
  const Val<u32> band = tile / band_size;
  const Val<u32> within = tile - band * band_size;
  const Val<u32> first_row = band * band_rows;
  const Val<u32> own_rows = min(rows - first_row, band_rows);
  const Val<u32> col = within / own_rows;
  return {first_row + (within - col * own_rows), col};
}

}  // namespace ptxgen
