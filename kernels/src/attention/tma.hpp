#pragma once

#include <vector>

#include "attention/call.hpp"

namespace ptxgen::kernels {

/// A TMA box lies within a page, and has a multiple of this many keys.
constexpr int kLeastPageRows = 16;

/// Those that the TMA kernel can have for a spec, the likeliest to be fastest first. None if it
/// cannot take the spec.
std::vector<TmaAttentionTiling> tma_tilings(const AttentionSpec& spec, Target target);

/// The entry for a spec with `tma` set. Throws ArgumentError.
Kernel attend_with_tma(const AttentionSpec& spec, Target target);

}  // namespace ptxgen::kernels
