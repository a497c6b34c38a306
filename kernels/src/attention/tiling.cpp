#include "attention/tiling.hpp"

#include "checks.hpp"

namespace ptxgen::kernels {
namespace {

std::size_t shared_bytes(const AttentionTiling& tiling) {
  const auto rounded = [](const TileFormat& format) { return round_up(format.bytes(), 128); };
  const int weights = tiling.has_tensor_cores ? 0 : tiling.warps * rounded(tiling.weights_format());
  return static_cast<std::size_t>(rounded(tiling.format(tiling.rows()))) +
         static_cast<std::size_t>(2 * rounded(tiling.format(tiling.keys)) + weights);
}

}  // namespace

TileFormat AttentionTiling::format(int tile_rows) const {
  return {type,
          {tile_rows, width},
          Layout::RowMajor,
          has_tensor_cores ? std::nullopt : std::optional(16 / size_of(type))};
}

AttentionTiling AttentionTiling::choose(const AttentionSpec& spec, Target target) {
  check_type("attention", spec.type);
  if (spec.head_dim < 8 || spec.head_dim > 256 || spec.head_dim % 8 != 0) {
    throw ShapeError(fmt::format(
        "attention: the head dimension must be a multiple of 8 up to 256, not {}", spec.head_dim));
  }
  check_range("attention", "the heads in a group", spec.group, 1);
  check_range("attention", "the page size", spec.page_size);
  if (spec.window && !spec.causal) throw ArgumentError("attention: a window needs the causal mask");

  AttentionTiling tiling{kernels::has_tensor_cores(spec.type, target),
                         4,
                         16,
                         64,
                         round_up(spec.head_dim, 16),
                         spec.type};
  // A thread holds warp_rows × (width + keys) / 32 sums, and copies need registers besides: many,
  // unless they are wide, asynchronous and evenly spaced.
  const bool has_cheap_copies = target.sm >= 80 && spec.aligned && spec.page_size == 0;
  if (!tiling.has_tensor_cores || !has_cheap_copies) {
    tiling.keys = spec.aligned && tiling.width <= 128 ? 32 : 16;
  } else if (tiling.width > 128) {
    tiling.keys = spec.window ? 16 : 32;
  } else if (spec.few_queries || spec.window) {
    tiling.keys = tiling.width <= 64 && !spec.window ? 128 : 64;
  } else {
    tiling.warp_rows = 32;
    tiling.keys = tiling.width <= 64 ? 64 : 32;
  }
  // Code for one target runs on later GPUs too, some of which have only this much.
  const std::size_t limit =
      std::min(target.shared_bytes_per_block(), Target{86}.shared_bytes_per_block());
  while (shared_bytes(tiling) > limit) (tiling.keys > 16 ? tiling.keys : tiling.warps) /= 2;
  return tiling;
}

}  // namespace ptxgen::kernels
