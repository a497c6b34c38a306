#pragma once

#include <algorithm>
#include <ptxgen/kernels/attention.hpp>
#include <ptxgen/tile/tile.hpp>

namespace ptxgen::kernels {

/// A block's rows are queries of all the heads that share its keys: row r is query r / group, of
/// the group's head r % group. So a cache is read once, however many heads there are.
struct AttentionTiling {
  bool has_tensor_cores;
  int warps;
  int warp_rows;
  int keys;  ///< in one step
  // The head dimensions, padded with zeros to multiples of 16.
  int key_width;
  int value_width;
  Type type;
  bool is_crowded = false;  ///< its sums take half the registers, and two products the rest

  int rows() const { return warps * warp_rows; }
  int width() const { return std::max(key_width, value_width); }
  /// Of Q, K or V.
  TileFormat format(int tile_rows) const;
  /// Of one warp's weights, which pass through shared memory if there are no tensor cores.
  TileFormat weights_format() const { return {Type::F32, {warp_rows, keys}, Layout::RowMajor, 8}; }

  /// Shrinks it until so many tiles of its rows, and of its keys, fit in shared memory, if they
  /// can.
  bool fit_memory(int of_rows, int of_keys, std::size_t other_bytes, Target target);

  static AttentionTiling choose(const AttentionSpec& spec, Target target);
};

}  // namespace ptxgen::kernels
