#pragma once

#include "attention/tiling.hpp"

namespace ptxgen::kernels {

/// The entry that walks the keys. With split keys it takes three more inputs, `splits` and two
/// buffers, and leaves each split's result there in place of `o`:
/// f32 [batch, heads, queries, splits, head_dim], and its log-sum-exp without the last axis.
Kernel flash_attention(const AttentionSpec& spec, const AttentionTiling& tiling, Target target);

}  // namespace ptxgen::kernels
