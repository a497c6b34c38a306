#pragma once

#include "cpu/group.hpp"

namespace ptxgen::cpu {

/// Throws the KernelFault of a misuse of tensor memory, if there is one whose rule is not disabled.
void judge(const validator::TensorMemory::Verdict& misuse, const Cluster& cluster);

/// Adds to the accumulators of one block, or of the two of a pair. All that the MMA touches must
/// be there.
void multiply(const validator::TensorProduct& product, std::span<Block* const> blocks,
              const Simd& simd);

}  // namespace ptxgen::cpu
