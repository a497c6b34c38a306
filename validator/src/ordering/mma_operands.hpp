// Where the operands of a `wgmma` or a `tcgen05.mma` lie in shared memory. The layouts come from
// the PTX manual, and share nothing with the generator's.
#pragma once

#include <array>

#include "ir/ir.hpp"
#include "ordering/order.hpp"

namespace ptxgen::validator {

/// The 16-byte chunks of swizzled shared memory are permuted by the number of their 128-byte line.
/// `width` is 32, 64 or 128, or 16 for no swizzle.
constexpr u32 swizzled(u32 offset, u32 width) {
  return offset ^ (offset >> 7 & (width / 16 - 1)) << 4;
}

/// A matrix in shared memory, as a descriptor gives it.
///
/// It is made of tiles, each of 8 rows (of A) or columns (of B), and 32 bytes of k. Half a tile is
/// eight lines of 16 bytes, which run along k unless the matrix is transposed.
class MatrixDescriptor {
 public:
  static constexpr u32 kLineBytes = 16;
  static constexpr u32 kLinesPerTile = 16;
  /// Offsets in shared memory: the first half of k, then the second.
  using Lines = std::array<u32, kLinesPerTile>;

  MatrixDescriptor(u64 bits, bool is_transposed)
      : is_transposed_(is_transposed),
        start_(field(bits, 0)),
        leading_offset_(field(bits, 16)),
        stride_offset_(field(bits, 32)),
        pattern_start_(static_cast<u32>(bits >> 49 & 7) * 128),
        width_(bits >> 62 == 0 ? kLineBytes : 256U >> (bits >> 62)) {}

  bool is_transposed() const { return is_transposed_; }

  /// Where there are 32 lines across k, as for transposed bytes, `part` 1 has the second 16.
  Lines lines_of(u32 tile, u32 part = 0) const {
    const bool is_swizzled = width_ != kLineBytes;
    u32 first = start_ + tile * stride_offset_;
    u32 to_second_half = is_swizzled ? kLineBytes : leading_offset_;
    if (is_swizzled && is_transposed_) {
      first = start_ + tile * kLineBytes / width_ * leading_offset_ + tile * kLineBytes % width_;
      to_second_half = stride_offset_;
    }
    first += 2 * part * to_second_half;
    Lines lines;
    const u32 width = width_;
    const u32 pattern_start = pattern_start_;
    for (u32 i = 0, plain = first - pattern_start; i < 8; ++i, plain += width) {
      lines[i] = swizzled(plain, width) + pattern_start;
      lines[i + 8] = swizzled(plain + to_second_half, width) + pattern_start;
    }
    return lines;
  }

 private:
  static constexpr u32 field(u64 bits, int first) {
    return static_cast<u32>(bits >> first & 0x3fff) * kLineBytes;
  }

  bool is_transposed_;
  u32 start_;
  u32 leading_offset_;
  u32 stride_offset_;
  u32 pattern_start_;
  u32 width_;
};

/// What the text of a `wgmma` says of its operands. They are the accumulators, A, B, whether to
/// accumulate, and where the types have them, two signs and one or two transpositions.
struct MmaOperands {
  MmaOperands() = default;
  explicit MmaOperands(const ir::Instruction& wgmma) {
    const std::vector<ir::Operand>& operands = wgmma.operands;
    const auto literal = [&](std::size_t i) {
      return i < operands.size() ? operands[i].atom.value : 0;
    };
    registers_of_a = operands[1].elements.size();
    negates = literal(4) != literal(5);
    transposes_a = registers_of_a == 0 && literal(6) != 0;
    transposes_b = literal(registers_of_a != 0 ? 6 : 7) != 0;
    tiles_of_b = static_cast<u32>(wgmma.modifiers.shape().n) / 8;
  }

  /// Counting from A's first among the sources, where B's descriptor is.
  std::size_t index_of_b() const { return std::max<std::size_t>(registers_of_a, 1); }
  /// A warp reads this tile of A and the next, and all of B.
  static u32 first_tile_of_a(u32 warp) { return 2 * (warp % kWarpgroupWarps); }

  std::size_t registers_of_a = 0;  ///< none if it has a descriptor
  bool negates = false;
  bool transposes_a = false;
  bool transposes_b = false;
  u32 tiles_of_b = 0;
};

}  // namespace ptxgen::validator
