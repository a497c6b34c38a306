// What each instruction does to a group.
#pragma once

#include "cpu/code.hpp"

namespace ptxgen::cpu {

/// Gives a step, whose operands are decoded, its flow and the fastest action that suits them.
void implement(Step& step, const Simd& simd);

// The parts of implement().
void implement_arithmetic(Step& step, const Simd& simd);
void implement_memory(Step& step, const Simd& simd);
void implement_warp(Step& step);
void implement_matrix(Step& step);

}  // namespace ptxgen::cpu
