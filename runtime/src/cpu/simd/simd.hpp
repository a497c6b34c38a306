// The interpreter's vector kernels, compiled once for each instruction set and chosen at run time.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "cpu/lanes.hpp"
#include "isa/semantics.hpp"

namespace ptxgen::cpu {

/// Computes one operation for the first `lanes` lanes, a multiple of 32. Rows are aligned to 64
/// bytes, and `out` may be one of the sources.
using LaneKernel = void (*)(std::byte* out, const Row* sources, std::size_t lanes);

/// One warp's part of each register of an `mma`.
struct MmaRegisters {
  std::array<u32*, 4> d;
  std::array<const u32*, 4> a;
  std::array<const u32*, 2> b;
  std::array<const u32*, 4> c;
};
using MmaKernel = void (*)(const MmaRegisters& registers);

/// How addresses map to the host within one region.
struct AddressRange {
  u64 offset;            ///< added to each lane's register
  u64 significant_bits;  ///< of that sum
  u64 first;
  u64 last_offset;   ///< the furthest past `first` that an access may begin
  u64 misalignment;  ///< the bits that must be zero
  std::byte* host;
};
/// Returns the lanes whose addresses are in range and aligned.
using LocateKernel = LaneMask (*)(std::byte** pointers, Row bases, const AddressRange& range,
                                  std::size_t lanes);

/// The kernels of one instruction set. The scalar level has none: all its pointers are null.
struct Simd {
  std::string_view name;

  /// Null for an operation that has no kernel.
  LaneKernel (*find_kernel)(const isa::Operation& operation) = nullptr;
  /// `selp` on rows of either width.
  LaneKernel select_32 = nullptr;
  LaneKernel select_64 = nullptr;

  LocateKernel locate_32 = nullptr;
  LocateKernel locate_64 = nullptr;
  /// Move 16 bytes at each lane's pointer from or to four rows.
  void (*gather_four)(u32* const* rows, std::byte* const* pointers, std::size_t lanes) = nullptr;
  void (*scatter_four)(u32* const* rows, std::byte* const* pointers, std::size_t lanes) = nullptr;

  /// Writes the transpose of eight rows of eight 16-bit elements.
  void (*transpose_tile)(u32* to, const std::byte* const* rows) = nullptr;
  /// For an `mma` whose B has `halves` registers.
  MmaKernel (*find_mma)(Type element, std::size_t halves) = nullptr;

  /// Widens the halves of `count` words, a multiple of 16, each of two f16 or bf16.
  void (*widen_pairs)(Type element, const u32* words, f32* low, f32* high,
                      std::size_t count) = nullptr;
  /// Adds one warp's share of a `wgmma` to its registers, four for each tile of 8 columns.
  /// `a` is [k][upper or lower rows][lane], and `b` is [even or odd columns][tile][k][4].
  void (*multiply_panels)(f32* const* sums, const f32* a, const f32* b, std::size_t tiles,
                          std::size_t depth) = nullptr;
};

/// The levels that this processor runs, fastest first. The last is the scalar one.
std::span<const Simd> simd_levels();

/// The fastest level, or the one that the environment variable PTXGEN_SIMD names.
const Simd& best_simd();

}  // namespace ptxgen::cpu
