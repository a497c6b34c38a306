#include "attention/tiling.hpp"

#include "attention/inputs.hpp"
#include "checks.hpp"

namespace ptxgen::kernels {

bool AttentionTiling::fit_memory(int of_rows, int of_keys, std::size_t other_bytes, Target target) {
  const auto rounded = [](const TileFormat& tile) { return round_up(tile.bytes(), 128); };
  const auto bytes = [&] {
    const int weights = has_tensor_cores ? 0 : warps * rounded(weights_format());
    return static_cast<std::size_t>(of_rows * rounded(format(rows()))) +
           static_cast<std::size_t>(of_keys * rounded(format(keys)) + weights);
  };
  // Code for one target runs on later GPUs too, some of which have only this much.
  const std::size_t limit =
      std::min(target.shared_bytes_per_block(), Target{86}.shared_bytes_per_block());
  while (bytes() + other_bytes > limit && (keys > 16 || warps > 1)) (keys > 16 ? keys : warps) /= 2;
  return bytes() + other_bytes <= limit;
}

TileFormat AttentionTiling::format(int tile_rows) const {
  return {type,
          {tile_rows, width()},
          Layout::RowMajor,
          has_tensor_cores ? std::nullopt : std::optional(16 / size_of(type))};
}

AttentionTiling AttentionTiling::choose(const AttentionSpec& spec, Target target) {
  AttentionTiling tiling{kernels::has_tensor_cores(spec.type, target),
                         4,
                         16,
                         64,
                         round_up(spec.head_dim, 16),
                         round_up(value_dim(spec), 16),
                         spec.type};
  // A thread holds warp_rows × (width + keys) / 32 sums, and copies need registers besides: many,
  // unless they are wide, asynchronous and evenly spaced.
  const bool has_cheap_copies = target.sm >= 80 && spec.aligned && spec.page_size == 0;
  const bool is_crowded = spec.window || spec.packed || spec.cache || changes_scores(spec);
  if (!tiling.has_tensor_cores || !has_cheap_copies) {
    tiling.keys = spec.aligned && tiling.width() <= 128 ? 32 : 16;
  } else if (tiling.width() > 128) {
    tiling.keys = is_crowded ? 16 : 32;
  } else if (spec.score_mod || spec.mask_mod) {
    tiling.keys = tiling.width() <= 64 ? 64 : 32;
  } else if (spec.schedule.few_queries || is_crowded) {
    tiling.keys = tiling.width() <= 64 && !is_crowded ? 128 : 64;
  } else {
    tiling.warp_rows = 32;
    tiling.keys = tiling.width() <= 64 ? 64 : 32;
  }
  tiling.fit_memory(1, 2, spec.schedule.splits ? 128 : 0, target);
  return tiling;
}

}  // namespace ptxgen::kernels
