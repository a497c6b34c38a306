// What follows from a linear kernel's schedule.
#pragma once

#include <ptxgen/kernels/linear.hpp>

namespace ptxgen::kernels {

constexpr int kLinearWarps = 8;
constexpr int kLinearThreads = kLinearWarps * kWarpSize;

inline bool is_quantised(const LinearSpec& spec) { return spec.parts.front().format.has_value(); }
inline int output_width(const LinearSpec& spec) { return spec.stores_pairs ? 2 : 1; }
/// The columns of the output that a tile has.
inline int features_of_tile(const LinearSpec& spec, const LinearSchedule& schedule) {
  return schedule.features / (spec.gated ? 2 : 1);
}
/// The columns of x that a warp, or a warpgroup, takes at once.
inline int slice_depth(const LinearSpec& spec) {
  return is_quantised(spec) ? WeightSlice::kDepth : 128 / size_of(spec.type);
}
/// The most that a slice of one strip takes, in any part.
int slice_bytes(const LinearSpec& spec);

/// The shapes of the loop that `cp.async` feeds. Each warp has a strip of each half of the tile. If
/// that leaves warps over, they stand in layers, which take the slices of a step side by side.
struct WarpShapes {
  WarpShapes(const LinearSpec& spec, const LinearSchedule& schedule, Target target);

  int strips;
  int layers;
  int depth;  ///< of a step
  int steps;
  TileFormat weights;  ///< of a half
  TileFormat x;
  /// A block holds its rows of x whole, with so many bytes between them, if they are few enough.
  std::optional<int> held_pitch;
  int stages;  ///< below 2 if shared memory has no room
};

/// Throws ArgumentError if no kernel has that spec, whatever its schedule.
void check_spec(const LinearSpec& spec);
/// Those that the spec can have on a target.
std::vector<LinearSchedule> schedules_for(const LinearSpec& spec, Target target, int processors);
/// The tiles of a call with those numbers of features.
s64 count_tiles(const LinearSpec& spec, const LinearSchedule& schedule, s64 tokens,
                std::span<const s64> features);

}  // namespace ptxgen::kernels
