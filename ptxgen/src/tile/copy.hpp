#pragma once

#include <functional>
#include <ptxgen/tile/tile.hpp>

namespace ptxgen {

/// Starts to copy a window into a tile, sharing the work among the block's threads.
///
/// Returns the stores that end a copy through registers, or nothing if the copy is `cp.async`,
/// which is used only if `may_be_asynchronous`.
std::function<void()> start_copy(const SharedTile& to, const Window& from, bool may_be_asynchronous,
                                 Site site);

}  // namespace ptxgen
