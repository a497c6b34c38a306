#include "gemm/tiling.hpp"

#include <cmath>

#include "checks.hpp"

namespace ptxgen::kernels {
namespace {

/// A step is as deep as a block of scales. Its partial sums take as many registers as the totals.
Tiling fp8_tiling(const GemmSpec& spec, Target target) {
  if (target.sm < 80 || spec.input_alignment < 16) return {{64, 64}, kScaleBlock, {2, 4}, 2, 1};
  if (spec.schedule.tile == TileSize::Small || target.sm < 89)
    return {{64, 64}, kScaleBlock, {2, 2}, 3, 1};
  // For these the assembler widens the operands of an fp8 `mma`, which takes more registers.
  if (target.sm >= 90 && target.sm < 120) return {{128, 64}, kScaleBlock, {4, 2}, 3, 1};
  return {{128, 128}, kScaleBlock, {2, 4}, 3, 1};
}

void check_fp8(const GemmSpec& spec) {
  if (is_fp8(spec.type) ? !is_fp8(b_type(spec)) : spec.b_type || spec.scaling != GemmScaling::None)
    throw ArgumentError("gemm: only fp8 operands have scales, or differ in type");
  if (is_fp8(spec.type) && (spec.trans_a || !spec.trans_b || spec.variant == GemmVariant::Tiled))
    throw ArgumentError(
        "gemm: fp8 runs on tensor cores, with both operands K-major: set only trans_b");
}

Tiling tensor_core_tiling(const GemmSpec& spec, Target target) {
  const bool is_small = spec.schedule.tile == TileSize::Small;
  // Copies through registers leave room for only half as many sums.
  if (target.sm < 80 || spec.input_alignment < 4) {
    return is_small ? Tiling{{64, 64}, 32, {2, 2}, 2, 1} : Tiling{{128, 128}, 32, {2, 4}, 2, 1};
  }
  // A deeper step means fewer barriers. It must leave shared memory for eight warps to each
  // multiprocessor, and is no gain where narrow copies outnumber the products.
  const std::size_t shared_kib = target.shared_bytes_per_block() / 1024;
  const bool has_wide_copies = spec.input_alignment == 16;
  if (is_small) return {{64, 64}, has_wide_copies ? 64 : 32, {2, 2}, 3, 1};
  // The addresses of the narrowest ones would spill beside 128 sums.
  if (spec.input_alignment == 4) return {{128, 128}, 32, {2, 4}, 3, 1};
  // On sm_80 it stays within 99 KiB, so that the code runs on sm_86 and sm_89 too.
  if (spec.schedule.tile == TileSize::Large && !spec.grouped) {
    return has_wide_copies && shared_kib >= 192 ? Tiling{{128, 256}, 64, {2, 4}, 3, 1}
                                                : Tiling{{128, 256}, 32, {2, 4}, 4, 1};
  }
  if (has_wide_copies && shared_kib >= 192) return {{128, 128}, 64, {2, 2}, 3, 1};
  return {{128, 128}, 32, {2, 2}, shared_kib >= 128 ? 4 : 3, 1};
}

Tiling register_tiling(const GemmSpec& spec, Target target) {
  const bool is_asynchronous = target.sm >= 80 && spec.type == Type::F32;
  const int stages = is_asynchronous ? 4 : 2;
  if (spec.schedule.tile == TileSize::Small) return {{64, 64}, 8, {2, 2}, stages, 1};
  return {{128, 128}, 8, {4, 2}, stages, is_asynchronous ? 2 : 1};
}

/// Threads run along B's contiguous dimension, each making its widest access.
Tiling vector_tiling(const GemmSpec& spec) {
  const int width = spec.input_alignment / size_of(spec.type);
  const int rows = spec.schedule.vector_rows;
  return spec.trans_b ? Tiling{{rows, 8}, kWarpSize * width, {1, 8}, 1, 1}
                      : Tiling{{rows, 16 * width}, 16, {1, 8}, 1, 1};
}

}  // namespace

s64 most_parts(s64 depth) {
  const auto balanced = static_cast<s64>(std::sqrt(static_cast<double>(depth) / 32));
  return std::max<s64>(std::min(depth / kLeastSplitDepth, balanced), 1);
}

GemmVariant choose_variant(const GemmSpec& spec, Target target) {
  check_alignment("gemm", spec.type, spec.input_alignment);
  check_type("gemm", output_type(spec));
  check_alignment("gemm", output_type(spec), spec.output_alignment);
  check_fp8(spec);
  check_type("gemm", bias_type(spec));
  check_type("gemm", spec.residual.value_or(Type::F32));
  check_range("gemm", "vector_rows", spec.schedule.vector_rows, 0, kMaxVectorRows);
  check_range("gemm", "processors", spec.schedule.processors);
  if (!can_split(spec) && (spec.schedule.splits || spec.schedule.vector_rows != 0))
    throw ArgumentError("gemm: this spec has no split or vector kernel; complete it with fit()");
  const bool can = is_fp8(spec.type) || has_tensor_cores(spec.type, target);
  if (spec.variant == GemmVariant::Auto) return can ? GemmVariant::TensorCore : GemmVariant::Tiled;
  if (spec.variant == GemmVariant::TensorCore && !can) {
    throw ArgumentError(fmt::format("gemm: {} has no tensor-core variant for {}; use the tiled one",
                                    target.name(), name_of(spec.type)));
  }
  return spec.variant;
}

Tiling choose_tiling(const GemmSpec& spec, Target target) {
  const GemmVariant variant = choose_variant(spec, target);
  if (spec.schedule.vector_rows != 0) return vector_tiling(spec);
  if (is_fp8(spec.type)) return fp8_tiling(spec, target);
  return variant == GemmVariant::TensorCore ? tensor_core_tiling(spec, target)
                                            : register_tiling(spec, target);
}

TileSize choose_tile_size(s64 m, s64 n, s64 batch, int processors) {
  const auto tiles = [&](s64 rows, s64 cols) {
    return static_cast<double>(ceil_div(m, rows) * ceil_div(n, cols)) * static_cast<double>(batch);
  };
  if (m <= 64 || n <= 64 || tiles(128, 128) < 0.75 * processors) return TileSize::Small;
  // Large tiles need enough waves that a ragged last one, or a ragged edge, costs little.
  return n >= 1024 && tiles(128, 256) >= 3.0 * processors ? TileSize::Large : TileSize::Medium;
}

}  // namespace ptxgen::kernels
