#pragma once

#include <ptxgen/kernels/gemm.hpp>
#include <ptxgen/tile/tile.hpp>

namespace ptxgen::kernels {

constexpr int kMaxVectorRows = 4;
/// A shallower part of K than this is not worth a block of its own.
constexpr s64 kLeastSplitDepth = 256;

/// The most parts that a depth is worth cutting into. One block adds them all up, so they may not
/// outnumber the steps of each by much.
s64 most_parts(s64 depth);

struct Tiling {
  Extent block;  ///< of C, for one block
  int depth;     ///< of K, for one step
  Extent warps;
  int stages;
  int blocks_per_sm;  ///< that the registers must leave room for

  int threads() const { return warps.rows * warps.cols * kWarpSize; }
};

/// Throws ArgumentError if no kernel has that spec.
Tiling choose_tiling(const GemmSpec& spec, Target target);

TileSize choose_tile_size(s64 m, s64 n, s64 batch, int processors);

inline Type output_type(const GemmSpec& spec) { return spec.output.value_or(spec.type); }
inline Type b_type(const GemmSpec& spec) { return spec.b_type.value_or(spec.type); }
inline Type bias_type(const GemmSpec& spec) { return spec.bias_type.value_or(output_type(spec)); }
/// Whether K may be shared out among blocks, or among the threads of the vector kernel.
inline bool can_split(const GemmSpec& spec) { return !is_fp8(spec.type) && !spec.grouped; }
inline bool has_long_epilogue(const GemmSpec& spec) {
  return spec.epilogue ||
         (spec.activation != Activation::None && spec.activation != Activation::Relu);
}
inline bool stores_by_tma(const GemmSpec& spec) {
  // A group's last tile ends within C, where TMA would not stop.
  return output_type(spec) != Type::F32 && spec.output_alignment == 16 && !spec.grouped;
}
/// How many elements of C, the bias or the residual one access may take.
inline int output_width(const GemmSpec& spec) {
  return spec.output_alignment / size_of(output_type(spec));
}

}  // namespace ptxgen::kernels
