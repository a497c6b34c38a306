#pragma once

#include <functional>
#include <ptxgen/tile/tile.hpp>

namespace ptxgen {

/// Starts to copy a window into a tile, sharing the work among the block's threads.
///
/// Returns the stores that end a copy through registers, or nothing if the copy is `cp.async`,
/// which is used only with `in_background`, and then only where that is true.
std::function<void()> start_copy(const SharedTile& to, const Window& from,
                                 const std::optional<Val<bool>>& in_background, Site site);

}  // namespace ptxgen
