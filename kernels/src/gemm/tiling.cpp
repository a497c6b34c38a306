#include "gemm/tiling.hpp"

#include <fmt/core.h>

#include <bit>

namespace ptxgen::kernels {
namespace {

void check_operands(Type type, int alignment) {
  if (type != Type::F32 && type != Type::F16 && type != Type::BF16) {
    throw ArgumentError(fmt::format("gemm takes f32, f16 or bf16, not {}", name_of(type)));
  }
  if (alignment < size_of(type) || alignment > 16 ||
      !std::has_single_bit(static_cast<unsigned>(alignment))) {
    throw ArgumentError(
        fmt::format("gemm: the alignment of {} is a power of two from {} to 16 bytes, not {}",
                    name_of(type), size_of(type), alignment));
  }
}

Tiling tensor_core_tiling(const GemmSpec& spec, Target target) {
  const bool is_small = spec.tile == TileSize::Small;
  // Copies through registers leave room for only half as many sums.
  if (target.sm < 80 || spec.input_alignment < 4) {
    return is_small ? Tiling{{64, 64}, 32, {2, 2}, 2, 1} : Tiling{{128, 128}, 32, {2, 4}, 2, 1};
  }
  // A deeper step means fewer barriers. It must leave shared memory for eight warps to each
  // multiprocessor, and is no gain where narrow copies outnumber the products.
  const std::size_t shared_kib = target.shared_bytes_per_block() / 1024;
  const bool has_wide_copies = spec.input_alignment == 16;
  if (is_small) return {{64, 64}, has_wide_copies ? 64 : 32, {2, 2}, 3, 1};
  if (spec.tile == TileSize::Large) {
    return has_wide_copies && shared_kib >= 144 ? Tiling{{128, 256}, 64, {2, 4}, 3, 1}
                                                : Tiling{{128, 256}, 32, {2, 4}, 4, 1};
  }
  if (has_wide_copies && shared_kib >= 192) return {{128, 128}, 64, {2, 2}, 3, 1};
  return {{128, 128}, 32, {2, 2}, shared_kib >= 128 ? 4 : 3, 1};
}

Tiling register_tiling(const GemmSpec& spec, Target target) {
  const bool is_asynchronous = target.sm >= 80 && spec.type == Type::F32;
  const int stages = is_asynchronous ? 4 : 2;
  if (spec.tile == TileSize::Small) return {{64, 64}, 8, {2, 2}, stages, 1};
  return {{128, 128}, 8, {4, 2}, stages, is_asynchronous ? 2 : 1};
}

}  // namespace

GemmVariant choose_variant(const GemmSpec& spec, Target target) {
  check_operands(spec.type, spec.input_alignment);
  check_operands(output_type(spec), spec.output_alignment);
  const bool has_tensor_cores =
      spec.type == Type::F16 || (spec.type == Type::BF16 && target.sm >= 80);
  if (spec.variant == GemmVariant::Auto)
    return has_tensor_cores ? GemmVariant::TensorCore : GemmVariant::Tiled;
  if (spec.variant == GemmVariant::TensorCore && !has_tensor_cores) {
    throw ArgumentError(fmt::format("gemm: {} has no tensor-core variant for {}; use the tiled one",
                                    target.name(), name_of(spec.type)));
  }
  return spec.variant;
}

Tiling choose_tiling(const GemmSpec& spec, Target target) {
  return choose_variant(spec, target) == GemmVariant::TensorCore ? tensor_core_tiling(spec, target)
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
