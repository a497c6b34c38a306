// Where a simulation puts things. An address alone tells which space, block or buffer it is in.
#pragma once

#include "flow/program.hpp"
#include "launch/addresses.hpp"

namespace ptxgen::validator {

constexpr u64 kLow32 = 0xffff'ffff;

/// Global buffers are numbered from 1, and each has its pointer in the middle of its own range.
constexpr int kBufferShift = 40;
constexpr u64 buffer_address(u64 number) { return (2 * number + 1) << (kBufferShift - 1); }
constexpr u64 buffer_at(u64 address) { return address >> kBufferShift; }

/// A shared address has its block's rank above these bits, as on a GPU: CUTLASS finds the first
/// block of a pair by clearing one.
constexpr int kRankShift = 24;
constexpr u64 kSharedOffsetMask = (u64{1} << kRankShift) - 1;

/// A parameter or a constant has its object's number, plus one, above these bits.
constexpr int kObjectShift = 16;

/// The driver's part of shared memory, which cooperative groups use, lies after any that a launch
/// could ask for.
constexpr u64 kReservedSharedBytes = 1024;

/// A variable's address in its own space.
inline u64 address_of(const Program& program, u32 object) {
  switch (program.objects[object].space()) {
    case Space::Shared:
    case Space::Local: return program.objects[object].offset;
    case Space::Global: return buffer_address(object + 1);
    default: return u64{object + 1} << kObjectShift;
  }
}

}  // namespace ptxgen::validator
