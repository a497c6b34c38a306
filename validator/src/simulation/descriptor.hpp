#pragma once

#include <ptxgen/type.hpp>

namespace ptxgen::validator {

/// Where the 16-byte chunks of one operand of `wgmma` lie in shared memory.
class MatrixDescriptor {
 public:
  static constexpr u32 kChunkBytes = 16;

  constexpr explicit MatrixDescriptor(u64 bits)
      : start_(field(bits, 0)),
        leading_(field(bits, 16)),
        stride_(field(bits, 32)),
        width_(bits >> 62 == 0 ? kChunkBytes : 256U >> (bits >> 62)) {}

  /// A row is an m of A, or an n of B. Its 32 bytes of k are chunks 0 and 1.
  constexpr u32 k_major_chunk(u32 row, u32 chunk) const {
    return swizzled(row / 8 * stride_ + row % 8 * width_ +
                    chunk * (is_swizzled() ? kChunkBytes : leading_));
  }
  /// Transposed, a chunk has 8 rows of 16-bit elements, for one of 16 k.
  constexpr u32 mn_major_chunk(u32 first_row, u32 k) const {
    const u32 across = 2 * first_row;
    return swizzled(across / width_ * (is_swizzled() ? leading_ : stride_) + across % width_ +
                    k / 8 * (is_swizzled() ? stride_ : leading_) + k % 8 * width_);
  }

 private:
  static constexpr u32 field(u64 bits, int first) {
    return static_cast<u32>(bits >> first & 0x3fff) * kChunkBytes;
  }
  constexpr bool is_swizzled() const { return width_ != kChunkBytes; }
  constexpr u32 swizzled(u32 offset) const {
    const u32 address = start_ + offset;
    return address ^ (address >> 7) % (width_ / kChunkBytes) * kChunkBytes;
  }

  u32 start_;
  u32 leading_;
  u32 stride_;
  u32 width_;
};

}  // namespace ptxgen::validator
