#pragma once

#include <memory>
#include <ptxgen/dsl.hpp>

#include "gemm/tiling.hpp"

namespace ptxgen::kernels {

/// How a warp multiplies its part of two shared tiles: all that differs between the variants.
///
/// A step of the K loop is cut into slices. Each is fetched into one of two sets of registers
/// while the one before is multiplied from the other.
class WarpProduct {
 public:
  /// Its sums can be stored in multiples of this many rows.
  static constexpr int kRowGroup = 16;

  static std::unique_ptr<WarpProduct> make(Builder& k, const GemmSpec& spec, const WarpTile& warp);
  virtual ~WarpProduct() = default;

  /// How it wants a tile of A or B laid out, given how that matrix lies in global memory.
  virtual TileFormat format_of_a(TileFormat as_stored) const = 0;
  virtual TileFormat format_of_b(TileFormat as_stored) const = 0;

  virtual int slice_depth() const = 0;
  virtual void fetch(const SharedTile& a, const SharedTile& b, int depth, int buffer) = 0;
  virtual void multiply(int buffer) = 0;

  virtual RegisterTile& sums() = 0;
  /// If there are any, multiply() adds to these, and each step must promote them.
  virtual RegisterTile* partial_sums() { return nullptr; }
};

}  // namespace ptxgen::kernels
