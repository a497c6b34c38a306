#pragma once

#include <vector>

#include "attention/call.hpp"

namespace ptxgen::kernels {

/// A TMA box lies within a page, and has a multiple of this many keys.
constexpr int kLeastPageRows = 16;

/// Those that the sm_90a kernel can have for a spec, the likeliest to be fastest first. None if it
/// cannot take the spec.
std::vector<WgmmaAttentionTiling> wgmma_tilings(const AttentionSpec& spec, Target target);

/// The entry for a spec with `wgmma` set. Throws ArgumentError.
Kernel attend_with_wgmma(const AttentionSpec& spec, Target target);

}  // namespace ptxgen::kernels
