#pragma once

#include "attention/tiling.hpp"

namespace ptxgen::kernels {

/// Scores are multiplied by a smaller scale than this at once, and their softmax then has a scale
/// of 1.
constexpr f32 kLeastDeferredScale = 0x1p-100F;

/// The entry that walks the keys. With split keys it takes three more inputs, `splits` and two
/// buffers, and leaves each split's result there in place of `o`:
/// f32 [batch, heads, queries, splits, head_dim], and in the same order, each one's highest score
/// and sum of weights.
Kernel flash_attention(const AttentionSpec& spec, const AttentionTiling& tiling, Target target);

}  // namespace ptxgen::kernels
