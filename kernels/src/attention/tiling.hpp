#pragma once

#include <ptxgen/kernels/attention.hpp>
#include <ptxgen/tile/tile.hpp>

namespace ptxgen::kernels {

/// A block's rows are queries of all the heads that share its keys: row r is query r / group, of
/// the group's head r % group. So a cache is read once, however many heads there are.
struct AttentionTiling {
  bool has_tensor_cores;
  int warps;
  int warp_rows;
  int keys;   ///< in one step
  int width;  ///< the head dimension, padded with zeros to a multiple of 16
  Type type;

  int rows() const { return warps * warp_rows; }
  /// Of Q, K or V.
  TileFormat format(int tile_rows) const;
  /// Of one warp's weights, which pass through shared memory if there are no tensor cores.
  TileFormat weights_format() const { return {Type::F32, {warp_rows, keys}, Layout::RowMajor, 8}; }

  /// Throws ArgumentError if no kernel has that spec.
  static AttentionTiling choose(const AttentionSpec& spec, Target target);
};

}  // namespace ptxgen::kernels
