#pragma once

#include "gemm/epilogue.hpp"

namespace ptxgen::kernels {

/// Takes a warp's sums to C through shared memory, a slab at a time.
///
/// Each lane then has neighbouring elements of a row, so stores are wide and coalesced at any
/// alignment, and the arithmetic is one short loop instead of a copy for every register.
class SlabWriter {
 public:
  enum class Sums : std::uint8_t { Raw, Finished };

  static TileFormat format(Extent slab);
  /// Allocates a slab for each of some warps, and takes that of `warp`.
  SlabWriter(Builder& k, Extent slab, int warps, const Val<u32>& warp);

  void write(RegisterTile& sums, Sums state, const Epilogue& epilogue, const Val<u32>& first_row,
             const Val<u32>& first_col) const;

 private:
  Builder& k_;
  SharedTile slab_;
};

}  // namespace ptxgen::kernels
