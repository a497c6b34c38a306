#pragma once

#include "attention/tiling.hpp"

namespace ptxgen::kernels {

/// The entry that walks the keys. With split keys it takes three more inputs, `splits` and two
/// buffers, and leaves each split's result there in place of `o`:
/// f32 [batch, heads, queries, splits, head_dim], and in the same order, each one's highest score
/// and sum of weights.
Kernel flash_attention(const AttentionSpec& spec, const AttentionTiling& tiling, Target target);

}  // namespace ptxgen::kernels
