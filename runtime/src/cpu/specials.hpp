// The values of special registers.
#pragma once

#include "isa/vocabulary.hpp"

namespace ptxgen::cpu {

/// Where a block stands in its launch.
struct Position {
  Dim3 grid;
  Dim3 block_size;
  Dim3 block{0, 0, 0};
  u32 dynamic_shared_bytes = 0;
};

/// The coordinates of the element of a given rank, x fastest.
Dim3 coordinates_of(u64 rank, Dim3 extent);

bool is_implemented(isa::Special special);
/// Whether it differs among a block's threads. If so, it is the same in every block.
bool varies_by_thread(isa::Special special);
u64 value_of(isa::Special special, u64 axis, const Position& position, u32 thread);

}  // namespace ptxgen::cpu
