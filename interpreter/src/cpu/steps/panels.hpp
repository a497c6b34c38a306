// What `wgmma` and `tcgen05.mma` compute with.
#pragma once

#include "cpu/simd/simd.hpp"

namespace ptxgen::cpu {

/// The value of an element or a scale of up to 32 bits, which are the low ones.
f32 value_of(u32 bits, isa::Mod format);

/// With the level's kernel, if it has one.
void multiply_panel(const Simd& simd, const Panel& panel);

}  // namespace ptxgen::cpu
