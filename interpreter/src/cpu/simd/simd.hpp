// The interpreter's vector kernels, compiled once for each instruction set and chosen at run time.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "cpu/lanes.hpp"
#include "isa/semantics.hpp"

namespace ptxgen::cpu {

/// Whether an operation is on ordinary types and has no modifier that vector code lacks.
inline bool is_ordinary(const isa::Operation& operation) {
  return isa::is_type(operation.format) && isa::is_type(operation.source_format) &&
         !operation.saturate && !operation.stays_finite && !operation.relu &&
         !operation.keeps_nan && !operation.of_magnitudes && !operation.to_integral &&
         !operation.takes_magnitudes && !operation.has_third && !operation.writes_carry &&
         !operation.drops_out_of_bounds && operation.combine == isa::Mod::None &&
         operation.rounding == isa::Rounding::NearestEven;
}

/// The Taylor series of 2^f, highest power first. Its next term is under 2^-27 for |f| <= 1/2.
inline constexpr std::array kSeriesOfExp2{1.5252734e-5F, 1.5403530e-4F, 1.3333558e-3F,
                                          9.6181291e-3F, 5.5504109e-2F, 2.4022651e-1F,
                                          6.9314718e-1F, 1.0F};

/// Computes one operation for the first `lanes` lanes, a multiple of 32. Rows are aligned to 64
/// bytes, and `out` may be one of the sources.
using LaneKernel = void (*)(std::byte* out, const Row* sources, std::size_t lanes);

/// The rows of an `mma`'s registers.
struct MmaRegisters {
  std::array<u32*, 4> d;
  std::array<const u32*, 4> a;
  std::array<const u32*, 2> b;
  std::array<const u32*, 4> c;
};
/// For the warp that begins at a lane.
using MmaKernel = void (*)(const MmaRegisters& registers, std::size_t warp);

/// The addresses that an access may have, in terms of its base register.
struct Window {
  u64 origin;
  u32 last;   ///< the furthest past `origin`
  u32 bytes;  ///< of the access, and its alignment
};

/// Where the first few lanes' accesses lie on the host.
struct Spread {
  /// What holds for the lanes of each vector.
  enum class Pattern : std::uint8_t { Scattered, Repeated, Consecutive };

  alignas(64) PerLane<u32> offsets;
  std::byte* host;
  std::size_t lanes;  ///< a multiple of 32
  Pattern pattern;
  /// Each vector's accesses are within a vector's bytes from its first, and all those may be read.
  bool is_near;
};
/// Fills in the offsets and the pattern. False unless every lane is aligned and in the window.
using SurveyKernel = bool (*)(Spread& spread, Row bases, const Window& window);
/// Loads or stores one element of each row, for each lane.
using MoveKernel = void (*)(u32* const* rows, const Spread& spread);

/// The upper or the lower 8 rows of one warp's matrix product.
struct Panel {
  /// The even or the odd four of a tile's 8 columns, which one register holds.
  struct Column {
    u32 b;     ///< where its factors begin in `b`
    u32 from;  ///< the offsets in `registers` of the addends and the sums
    u32 to;
  };

  const f32* a;        ///< [k][lane]
  const f32* b;        ///< four factors for each k
  std::size_t b_step;  ///< from one k to the next
  std::size_t depth;
  std::byte* registers;
  std::span<const Column> columns;
};

/// The kernels of one instruction set. The scalar level has none: all its pointers are null.
struct Simd {
  std::string_view name;

  /// Null for an operation that has no kernel.
  LaneKernel (*find_kernel)(const isa::Operation& operation) = nullptr;
  /// `selp` on rows of either width.
  LaneKernel select_32 = nullptr;
  LaneKernel select_64 = nullptr;

  SurveyKernel survey_32 = nullptr;
  SurveyKernel survey_64 = nullptr;
  void (*point_at)(std::byte** pointers, const Spread& spread) = nullptr;
  /// For `count` elements of a size. Null if there is no kernel.
  MoveKernel (*find_move)(bool reads, int bytes, std::size_t count) = nullptr;

  /// Writes the transpose of eight rows of eight 16-bit elements.
  void (*transpose_tile)(u32* to, const std::byte* const* rows) = nullptr;
  /// For an `mma` whose B has `halves` registers.
  MmaKernel (*find_mma)(Type element, std::size_t halves) = nullptr;

  /// Widens the halves of `count` words, a multiple of 16, each of two f16 or bf16.
  void (*widen_pairs)(Type element, const u32* words, f32* low, f32* high,
                      std::size_t count) = nullptr;
  /// From a warp's register of B, 8 rows, each of its even columns and then its odd ones. The low
  /// halves of the words come first, as they do in a sum of `mma`.
  void (*widen_half_of_b)(Type element, const u32* words, f32* to) = nullptr;
  /// From a warp's register of A, 8 values of k of a panel: in order, or else low halves first.
  void (*spread_half_of_a)(Type element, const u32* words, f32* to, bool by_part) = nullptr;
  void (*multiply_panel)(const Panel& panel) = nullptr;
};

/// The levels that this processor runs, fastest first. The last is the scalar one.
std::span<const Simd> simd_levels();

/// The fastest level, or the one that the environment variable PTXGEN_SIMD names.
const Simd& best_simd();

}  // namespace ptxgen::cpu
