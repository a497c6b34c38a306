// What each instruction does to a group.
#pragma once

#include "cpu/code.hpp"

namespace ptxgen::cpu {

/// Whether the interpreter runs the instructions of one row of the table.
bool can_run(const isa::Form& form);

/// Gives a step, whose operands are decoded, its flow and the fastest action that suits them.
void implement(Step& step, const Simd& simd);

// The parts of implement().
void implement_arithmetic(Step& step, const Simd& simd);
void implement_memory(Step& step, const Simd& simd);
void implement_atomic(Step& step);
void implement_fence(Step& step);
void implement_control(Step& step);
void implement_machine(Step& step);
void implement_warp(Step& step);
void implement_matrix(Step& step);
void implement_copy(Step& step);
void implement_mbarrier(Step& step);
void implement_bulk(Step& step);
void implement_tensor(Step& step);
void implement_warpgroup(Step& step);
void implement_tensor_memory(Step& step);

/// Numbers each `wgmma` by its set of accumulators, from 1. All get 0 if two sets partly overlap.
void number_accumulators(std::span<Step> steps);

// The steps that the decoder adds.

/// Ends a function.
Step implicit_return(bool is_entry);
/// Brings the timer in a slot up to date.
Step implicit_timer(Slot slot, isa::Special special);
/// Computes the products in flight that write to a move's registers, ahead of their wait.
Step implicit_products(const Step& move);

/// Calls `pick` with a value of the unsigned type that holds one register's part of `type`.
template <class Pick>
auto for_size(Type type, Pick pick) {
  const int size = size_of(type);
  return size == 1 ? pick(u8{}) : size == 2 ? pick(u16{}) : size == 4 ? pick(u32{}) : pick(u64{});
}

}  // namespace ptxgen::cpu
