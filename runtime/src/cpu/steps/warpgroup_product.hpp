// What a wgmma computes. The layouts come from the PTX manual, and share nothing with the
// generator's.
#pragma once

#include "cpu/group.hpp"
#include "isa/table.hpp"

namespace ptxgen::cpu {

/// A matrix in shared memory, as a descriptor gives it.
///
/// It is made of tiles, each of 8 rows (of A) or columns (of B), and 32 bytes of k. Half a tile is
/// eight lines of 16 bytes, which run along k unless the matrix is transposed.
class SharedMatrix {
 public:
  static constexpr u32 kLineBytes = 16;
  static constexpr u32 kLinesPerTile = 16;
  /// The first half of k, then the second.
  using Lines = std::array<u32, kLinesPerTile>;

  static SharedMatrix a_of(const Product& product, const Group& group);
  static SharedMatrix b_of(const Product& product, const Group& group);

  bool is_transposed() const { return is_transposed_; }
  /// The offsets of a tile's lines in shared memory. Faults if they are not all in it.
  Lines lines_of(u32 tile) const;

 private:
  SharedMatrix(const Product& product, const Group& group, u64 descriptor, bool is_transposed);

  const Product& product_;
  const Group& group_;
  bool is_transposed_;
  u32 start_;
  u32 leading_offset_;
  u32 stride_offset_;
  u32 pattern_start_;
  u32 width_;
};

/// Computes products into their accumulators. The warps of a warpgroup have the same B, so this
/// keeps the last that it read, and must not outlive a change to shared memory.
class Multiplier {
 public:
  explicit Multiplier(Group& group) : group_(group) {}

  void compute(const Product& product);

 private:
  static constexpr std::size_t kMaxTiles = 32;
  static constexpr std::size_t kMaxDepth = 32;
  using Sums = std::span<u32* const>;

  /// A tile's words, with its lines along k or else across it.
  void read_tile(const SharedMatrix& matrix, u32 tile, bool along_k, u32* to) const;
  void read_b(const Product& product, isa::Mod format);
  void spread_a(const FragmentOfA& a, isa::Mod format, bool negates);
  void multiply(Sums sums) const;
  void count_bits(const FragmentOfA& a, Sums sums) const;

  Group& group_;
  const Step* b_step_ = nullptr;
  u64 b_descriptor_ = 0;
  std::size_t tiles_ = 0;
  std::size_t depth_ = 0;
  alignas(64) std::array<u32, kMaxTiles * 2 * kWarpLanes> b_words_;
  // As Simd::multiply_panels takes them.
  alignas(64) std::array<f32, kMaxDepth * 2 * kWarpLanes> a_;
  alignas(64) std::array<f32, kMaxTiles * kMaxDepth * 8> b_;
};

}  // namespace ptxgen::cpu
