// What a `tcgen05.mma` computes. A column of 32 lanes is laid out as a warp's register is, so the
// panels of `wgmma` serve.
#include <algorithm>
#include <cmath>
#include <limits>

#include "cpu/steps/panels.hpp"
#include "cpu/steps/tensor_memory.hpp"
#include "isa/table.hpp"

namespace ptxgen::cpu {
namespace {

using isa::Mod;
using validator::kTensorLanes;
using validator::SharedOperand;
using validator::TensorProduct;

constexpr std::size_t kMaxDepth = 64;
constexpr std::size_t kMaxColumns = 256;
/// A panel has four factors of B for each k, which here are the same.
constexpr std::size_t kRepeats = 4;

/// Calls `put(row, k, value)` for each element.
template <class Put>
void read_operand(const SharedOperand& operand, const Block& block, Mod format, u32 depth,
                  Put put) {
  const u32 per_line = depth / 2;
  const u32 bits = 8 * operand.line_bytes / per_line;
  const bool is_transposed = operand.descriptor.is_transposed();
  for (u32 tile = 0; tile < operand.tiles(); ++tile) {
    const auto lines = operand.lines_of(tile);
    for (u32 i = 0; i < lines.size(); ++i) {
      std::array<std::byte, validator::MatrixDescriptor::kLineBytes + sizeof(u32)> line{};
      std::copy_n(block.shared.host + lines[i], operand.line_bytes, line.begin());
      u32 row = 8 * tile + i % 8;
      u32 k = i / 8 * per_line;
      if (is_transposed) {
        row = operand.has_wide_tiles ? tile / 2 * per_line : 8 * tile;
        k = operand.has_wide_tiles ? tile % 2 * 16 + i : i;
      }
      for (u32 at = 0; at < per_line * bits; at += bits, ++(is_transposed ? row : k)) {
        u32 word = 0;
        std::memcpy(&word, &line[at / 8], sizeof word);
        put(row, k, value_of(word >> at % 8, format));
      }
    }
  }
}

class Multiplier {
 public:
  Multiplier(const TensorProduct& product, const Simd& simd) : product_(product), simd_(simd) {}

  /// Each block of a pair has half of the columns.
  void read_b(const Block& block, u32 half) {
    const SharedOperand& operand = product_.operands.front();
    const f32 sign = product_.negates ? -1 : 1;
    f32* const first = &b_[kRepeats * half * operand.rows * product_.k];
    read_operand(operand, block, product_.b_format, product_.k,
                 [&, depth = product_.k](u32 column, u32 k, f32 value) {
                   std::fill_n(first + kRepeats * (column * depth + k), kRepeats, sign * value);
                 });
  }

  void add_to(const Block& block, u32 half) {
    product_.a ? read_a_from_tensor_memory(block, product_.a->column) : read_a_from_shared(block);
    for (u32 quarter = 0; quarter < a_.size(); ++quarter) {
      u32 lanes = 0;
      for (u32 lane = 0; lane < kWarpLanes; ++lane)
        lanes |= u32{product_.row_at(quarter * kWarpLanes + lane).has_value()} << lane;
      lanes &= ~product_.lanes_left_out[a_.size() * half + quarter];
      const bool is_plain = lanes == validator::kAllLanes && product_.d_format == Mod::F32 &&
                            product_.scales_in_row == 0 && product_.halvings == 0;
      is_plain ? add_in_place(block, quarter) : add_with_care(block, quarter, lanes);
    }
  }

 private:
  using Sums = std::array<f32, kWarpLanes>;

  f32& a_at(u32 lane, u32 k) { return a_[lane / kWarpLanes][k * kWarpLanes + lane % kWarpLanes]; }

  void read_a_from_shared(const Block& block) {
    std::array<std::array<f32, kMaxDepth>, kTensorLanes> rows;
    read_operand(product_.operands.back(), block, product_.a_format, product_.k,
                 [&](u32 row, u32 k, f32 value) { rows[row][k] = value; });
    for (u32 lane = 0; lane < kTensorLanes; ++lane) {
      const u32 row = product_.row_at(lane).value_or(0);
      for (u32 k = 0; k < product_.k; ++k) a_at(lane, k) = rows[row][k];
    }
  }

  /// A row is eight words. Among fp8 an fp4 has a byte, and lies in its middle.
  void read_a_from_tensor_memory(const Block& block, u32 first) {
    const u32 bits = 256 / product_.k;
    const u32 padding = bits == 8 && product_.a_format == Mod::E2m1 ? 2 : 0;
    for (u32 k = 0; k < product_.k; ++k) {
      for (u32 lane = 0; lane < kTensorLanes; ++lane) {
        const u32 word = block.cell(lane, first + k * bits / 32);
        a_at(lane, k) = value_of(word >> (k * bits % 32 + padding), product_.a_format);
      }
    }
  }

  u32 first_column_of(u32 quarter) const {
    return product_.is_folded() ? quarter / 2 * product_.columns() : 0;
  }

  /// Adds the terms of a range of k to columns that are `pitch` bytes apart.
  void add_terms(u32 quarter, u32 first_k, u32 depth, void* sums, u32 pitch) const {
    std::array<Panel::Column, kMaxColumns> columns;
    for (u32 i = 0; i < product_.columns(); ++i) {
      const u32 first = (first_column_of(quarter) + i) * product_.k + first_k;
      columns[i] = {static_cast<u32>(kRepeats * first), i * pitch, i * pitch};
    }
    multiply_panel(simd_, {&a_[quarter][std::size_t{first_k} * kWarpLanes],
                           b_.data(),
                           kRepeats,
                           depth,
                           static_cast<std::byte*>(sums),
                           {columns.data(), product_.columns()}});
  }

  void add_in_place(const Block& block, u32 quarter) const {
    const u32 lane = quarter * kWarpLanes;
    for (u32 i = 0; i < product_.columns() && !product_.accumulates; ++i)
      std::fill_n(&block.cell(lane, product_.d.column + i), kWarpLanes, 0);
    add_terms(quarter, 0, product_.k, &block.cell(lane, product_.d.column),
              kTensorLanes * sizeof(f32));
  }

  /// A quarter of the lanes has the scales of its own rows, and a copy of those of every column.
  f64 scale_of(const Block& block, const TensorProduct::Scales& scales, u32 quarter, u32 index,
               u32 part) const {
    if (product_.scales_in_row == 0) return 1;
    const u32 word = block.cell(quarter * kWarpLanes + index % kWarpLanes,
                                scales.start.column + index / kWarpLanes);
    return isa::decode_float(word >> 8 * (scales.first_byte + part), product_.scale_format);
  }

  /// f32 holds the sum of any one MMA of 8-bit integers exactly.
  void add_with_care(const Block& block, u32 quarter, u32 lanes) const {
    const u32 parts = std::max(product_.scales_in_row, 1U);
    const u32 first_lane = quarter * kWarpLanes;
    std::vector<std::array<f64, kWarpLanes>> totals(product_.columns());
    for (u32 part = 0; part < parts; ++part) {
      alignas(64) std::array<Sums, kMaxColumns> sums{};
      add_terms(quarter, part * product_.k / parts, product_.k / parts, sums.data(), sizeof(Sums));
      std::array<f64, kWarpLanes> of_rows;
      for (u32 lane = 0; lane < kWarpLanes; ++lane)
        of_rows[lane] = scale_of(block, product_.a_scales, quarter, first_lane + lane, part);
      for (u32 i = 0; i < totals.size(); ++i) {
        const f64 of_column = scale_of(block, product_.b_scales, quarter, i, part);
        for (u32 lane = 0; lane < kWarpLanes; ++lane)
          totals[i][lane] += sums[i][lane] * of_rows[lane] * of_column;
      }
    }
    for (u32 i = 0; i < totals.size(); ++i) {
      for (const u32 lane : validator::EachLane{lanes}) {
        u32& cell = block.cell(first_lane + lane, product_.d.column + i);
        cell = sum_of(product_.accumulates ? cell : 0, totals[i][lane]);
      }
    }
  }

  u32 sum_of(u32 old, f64 terms) const {
    using Limits = std::numeric_limits<s32>;
    if (product_.d_format == Mod::S32) {
      const s64 sum = static_cast<s32>(old) + static_cast<s64>(terms);
      return static_cast<u32>(
          product_.saturates ? std::clamp<s64>(sum, Limits::min(), Limits::max()) : sum);
    }
    const f64 divisor = 1U << product_.halvings;
    if (product_.d_format == Mod::F32)
      return std::bit_cast<u32>(static_cast<f32>(std::bit_cast<f32>(old) / divisor + terms));
    return static_cast<u32>(isa::encode_float(value_of(old, Mod::F16) / divisor + terms, Mod::F16));
  }

  const TensorProduct& product_;
  const Simd& simd_;
  /// [quarter of the lanes][k][lane]
  alignas(64) std::array<std::array<f32, kMaxDepth * kWarpLanes>, kTensorLanes / kWarpLanes> a_;
  /// [column][k][repeat]
  alignas(64) std::array<f32, kMaxColumns * kMaxDepth * kRepeats> b_;
};

}  // namespace

void multiply(const TensorProduct& product, std::span<Block* const> blocks, const Simd& simd) {
  // Too large for the stack of every thread that may launch.
  const auto multiplier = std::make_unique<Multiplier>(product, simd);
  for (u32 half = 0; half < blocks.size(); ++half) multiplier->read_b(*blocks[half], half);
  for (u32 half = 0; half < blocks.size(); ++half) multiplier->add_to(*blocks[half], half);
}

}  // namespace ptxgen::cpu
