// What a wgmma computes.
#pragma once

#include "cpu/group.hpp"
#include "isa/table.hpp"

namespace ptxgen::cpu {

/// An operand of a product in flight.
class SharedMatrix : public validator::MatrixDescriptor {
 public:
  static SharedMatrix a_of(const Product& product, const Group& group);
  static SharedMatrix b_of(const Product& product, const Group& group);

  /// A tile's lines. Faults if they are not all in shared memory.
  Lines locate(u32 tile) const;

 private:
  SharedMatrix(const Product& product, const Group& group, u64 descriptor, bool is_transposed)
      : MatrixDescriptor(descriptor, is_transposed), product_(product), group_(group) {}

  const Product& product_;
  const Group& group_;
};

/// Computes products into their accumulators. The warps of a warpgroup have the same B, so this
/// keeps the last that it read, and must not outlive a change to shared memory.
class Multiplier {
 public:
  static constexpr std::size_t kMaxDepth = 64;

  /// One warp's products that can be computed as a single deeper one.
  class Batch {
   public:
    /// False if the product cannot follow those before. It must have their accumulators.
    bool add(const Product& product);
    std::span<const Product* const> products() const { return {products_.data(), count_}; }

   private:
    std::array<const Product*, kMaxDepth / 8> products_{};
    std::size_t count_ = 0;
  };

  explicit Multiplier(Group& group) : group_(group) {}

  void compute(const Batch& batch);

 private:
  static constexpr std::size_t kMaxTiles = 32;
  using Products = std::span<const Product* const>;

  /// A tile's words, with its lines along k or else across it.
  void read_tile(const SharedMatrix& matrix, u32 tile, bool along_k, u32* to) const;
  bool holds_b_of(Products products) const;
  void read_b(const Product& product, isa::Mod format, std::size_t first_k);
  FragmentOfA read_a(const Product& product) const;
  void spread_a(const FragmentOfA& a, isa::Mod format, bool negates, std::size_t first_k);
  /// Adds to one warp's part of some rows, four for each tile.
  void multiply(std::byte* registers, std::span<const Slot> sums) const;
  void count_bits(const Product& product) const;
  void add_fp8(const Product& product, const isa::MatrixFormats& formats) const;
  void add_through_f32(const Product& product, isa::Mod format) const;

  Group& group_;
  Batch b_source_;
  std::size_t tiles_ = 0;
  std::size_t step_depth_ = 0;
  std::size_t depth_ = 0;  ///< of the whole batch
  /// [upper or lower rows][k][lane]
  alignas(64) std::array<std::array<f32, kMaxDepth * kWarpLanes>, 2> a_;
  /// [tile][even or odd columns][k][4]
  alignas(64) std::array<f32, kMaxTiles * 8 * kMaxDepth> b_;
};

}  // namespace ptxgen::cpu
