#include "cpu/steps/warpgroup_product.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <limits>

#include "cpu/steps/bulk.hpp"
#include "cpu/steps/fp8_sums.hpp"
#include "cpu/steps/panels.hpp"

namespace ptxgen::cpu {
namespace {

using isa::Mod;

constexpr std::size_t kTileWords = std::size_t{2} * kWarpLanes;

const isa::Modifiers& modifiers_of(const Product& product) {
  return product.step->instruction->modifiers;
}

}  // namespace

SharedMatrix SharedMatrix::a_of(const Product& product, const Group& group) {
  return {product, group, *product.a_descriptor, product.operands.transposes_a};
}

SharedMatrix SharedMatrix::b_of(const Product& product, const Group& group) {
  return {product, group, product.b_descriptor, product.operands.transposes_b};
}

SharedMatrix::Lines SharedMatrix::locate(u32 tile) const {
  const Lines lines = lines_of(tile);
  const auto bytes = static_cast<u32>(group_.block().shared.bytes);
  u32 slack = 0;  // gets a top bit from any line that is outside
  for (const u32 line : lines) slack |= bytes - kLineBytes - line;
  if (static_cast<s32>(slack) < 0) {
    const u32 furthest = *std::max_element(lines.begin(), lines.end());
    group_.fault(*product_.step, product_.first_lane,
                 {rule::kSharedOutOfBounds,
                  fmt::format("a matrix descriptor reaches offset {}, outside the {} bytes of "
                              "shared memory",
                              furthest, bytes)});
  }
  return lines;
}

void Multiplier::read_tile(const SharedMatrix& matrix, u32 tile, bool along_k, u32* to) const {
  const SharedMatrix::Lines offsets = matrix.locate(tile);
  const std::byte* shared = group_.block().shared.host;
  if (along_k != matrix.is_transposed()) {
    for (std::size_t i = 0; i < offsets.size(); ++i)
      std::memcpy(to + 4 * i, shared + offsets[i], SharedMatrix::kLineBytes);
    return;
  }
  for (std::size_t half = 0; half < 2; ++half, to += kWarpLanes) {
    std::array<const std::byte*, 8> lines{};
    for (std::size_t i = 0; i < 8; ++i) lines[i] = shared + offsets[8 * half + i];
    if (group_.simd().transpose_tile != nullptr) {
      group_.simd().transpose_tile(to, lines.data());
    } else {
      for (std::size_t i = 0; i < 64; ++i)
        std::memcpy(reinterpret_cast<std::byte*>(to) + 2 * i, lines[i % 8] + 2 * (i / 8), 2);
    }
  }
}

bool Multiplier::Batch::add(const Product& product) {
  if (count_ != 0) {
    const isa::Modifiers& modifiers = modifiers_of(product);
    if (product.is_computed || !product.accumulates || modifiers != modifiers_of(*products_[0]) ||
        product.step->operation.type != Type::F32 ||
        (count_ + 1) * static_cast<std::size_t>(modifiers.shape().k) > kMaxDepth)
      return false;
  }
  products_[count_++] = &product;
  return true;
}

bool Multiplier::holds_b_of(Products products) const {
  const Products held = b_source_.products();
  return std::equal(held.begin(), held.end(), products.begin(), products.end(),
                    [](const Product* a, const Product* b) {
                      return a->b_descriptor == b->b_descriptor &&
                             a->operands.transposes_b == b->operands.transposes_b &&
                             modifiers_of(*a) == modifiers_of(*b);
                    });
}

void Multiplier::read_b(const Product& product, Mod format, std::size_t first_k) {
  // Across k, a word of 16-bit elements has an even column and an odd one, as the panel wants.
  const bool has_pairs = isa::bits_in(format) == 16;
  const auto widen_pairs = group_.simd().widen_pairs;
  const Type element = isa::type_holding(format);
  const SharedMatrix matrix = SharedMatrix::b_of(product, group_);
  for (u32 tile = 0; tile < tiles_; ++tile) {
    alignas(64) std::array<u32, kTileWords> words;
    read_tile(matrix, tile, !has_pairs, words.data());
    f32* const even = &b_[4 * (2 * depth_ * tile + first_k)];
    f32* const odd = even + 4 * depth_;
    if (has_pairs && widen_pairs != nullptr) {
      widen_pairs(element, words.data(), even, odd, kTileWords);
    } else if (has_pairs) {
      for (std::size_t i = 0; i < kTileWords; ++i) {
        even[i] = value_of(words[i] & 0xffff, format);
        odd[i] = value_of(words[i] >> 16, format);
      }
    } else {
      const std::size_t parts = step_depth_ / 8;
      for (std::size_t i = 0; i < kTileWords; ++i) {
        const std::size_t column = i / 4 % 8;
        const std::size_t k = (i / kWarpLanes * 4 + i % 4) * parts;
        for (std::size_t part = 0; part < parts; ++part)
          (column % 2 == 0 ? even : odd)[4 * (k + part) + column / 2] =
              value_of(words[i] >> 8 * part, format);
      }
    }
  }
}

FragmentOfA Multiplier::read_a(const Product& product) const {
  if (!product.a_descriptor) return product.a;
  FragmentOfA a;
  for (u32 lower = 0; lower < 2; ++lower) {
    alignas(64) std::array<u32, kTileWords> tile;
    read_tile(SharedMatrix::a_of(product, group_),
              validator::MmaOperands::first_tile_of_a(group_.warp_of(product.first_lane)) + lower,
              true, tile.data());
    for (std::size_t half = 0; half < 2; ++half)
      std::copy_n(&tile[half * kWarpLanes], kWarpLanes, &a[(2 * half + lower) * kWarpLanes]);
  }
  return a;
}

void Multiplier::spread_a(const FragmentOfA& a, Mod format, bool negates, std::size_t first_k) {
  const auto bits = static_cast<std::size_t>(isa::bits_in(format));
  const std::size_t parts = step_depth_ / 8;
  const auto kernel = bits == 16 ? group_.simd().spread_half_of_a : nullptr;
  for (std::size_t i = 0; i < 4; ++i) {
    const u32* words = &a[i * kWarpLanes];
    const std::span<f32> to(&a_[i % 2][(first_k + i / 2 * 4 * parts) * kWarpLanes],
                            4 * parts * kWarpLanes);
    if (kernel != nullptr) {
      kernel(isa::type_holding(format), words, to.data(), /*by_part=*/false);
    } else {
      for (std::size_t lane = 0; lane < kWarpLanes; ++lane) {
        for (std::size_t part = 0; part < parts; ++part) {
          std::fill_n(&to[(lane % 4 * parts + part) * kWarpLanes + lane / 4 * 4], 4,
                      value_of(words[lane] >> bits * part, format));
        }
      }
    }
    if (negates) std::transform(to.begin(), to.end(), to.begin(), std::negate());
  }
}

void Multiplier::multiply(std::byte* registers, std::span<const Slot> sums) const {
  std::array<Panel::Column, 2 * kMaxTiles> columns;
  for (std::size_t lower = 0; lower < 2; ++lower) {
    for (std::size_t i = 0; i < 2 * tiles_; ++i) {
      const u32 offset = sums[i / 2 * 4 + 2 * lower + i % 2].offset;
      columns[i] = {static_cast<u32>(4 * depth_ * i), offset, offset};
    }
    multiply_panel(
        group_.simd(),
        {a_[lower].data(), b_.data(), 4, depth_, registers, {columns.data(), 2 * tiles_}});
  }
}

void Multiplier::count_bits(const Product& product) const {
  const FragmentOfA a = read_a(product);
  alignas(64) std::array<u32, kTileWords> b;
  for (u32 i = 0; i < product.step->out.size(); ++i) {
    if (i % 4 == 0) read_tile(SharedMatrix::b_of(product, group_), i / 4, true, b.data());
    u32* sums = group_.words(product.step->out[i]) + product.first_lane;
    for (std::size_t lane = 0; lane < kWarpLanes; ++lane) {
      const u32* row = &a[std::size_t{i} / 2 % 2 * kWarpLanes + lane / 4 * 4];
      const u32* column = &b[4 * (2 * (lane % 4) + i % 2)];
      for (std::size_t word = 0; word < 8; ++word) {
        sums[lane] += static_cast<u32>(std::popcount(row[word / 4 * kTileWords + word % 4] &
                                                     column[word / 4 * kWarpLanes + word % 4]));
      }
    }
  }
}

// f32 holds any one product of 8-bit integers exactly.
void Multiplier::add_through_f32(const Product& product, Mod format) const {
  using OfWarp = std::array<f32, kWarpLanes>;
  alignas(64) std::array<OfWarp, 4 * kMaxTiles> alone{};
  std::array<Slot, 4 * kMaxTiles> rows;
  for (std::size_t i = 0; i < rows.size(); ++i)
    rows[i].offset = static_cast<u32>(i * sizeof(OfWarp));
  multiply(reinterpret_cast<std::byte*>(alone.data()), rows);

  using Limits = std::numeric_limits<s32>;
  const Step& step = *product.step;
  const bool saturates = step.has(Mod::Satfinite);
  for (std::size_t i = 0; i < step.out.size(); ++i) {
    for (std::size_t lane = 0; lane < kWarpLanes; ++lane) {
      u32& word = group_.words(step.out[i])[product.first_lane + lane];
      if (format == Mod::S32) {
        const s64 sum = static_cast<s32>(word) + static_cast<s64>(alone[i][lane]);
        word =
            static_cast<u32>(saturates ? std::clamp<s64>(sum, Limits::min(), Limits::max()) : sum);
      } else {
        const auto half = [&](u32 part) {
          const f64 old = isa::decode_float(word >> 16 * part & 0xffff, Type::F16);
          return isa::encode_float(old + alone[2 * i + part][lane], Type::F16);
        };
        word = static_cast<u32>(half(0) | half(1) << 16);
      }
    }
  }
}

void Multiplier::add_fp8(const Product& product, const isa::MatrixFormats& formats) const {
  static_assert(Fp8Sums::kWidth == kWarpLanes);
  const Fp8Sums adder(formats);
  const bool is_f16 = formats.d == Mod::F16;
  alignas(64) std::array<f32, kMaxDepth * kWarpLanes> b;
  for (std::size_t column = 0; column < 2 * tiles_; ++column) {
    for (std::size_t i = 0; i < depth_ * kWarpLanes; i += 4)
      std::copy_n(&b_[4 * (depth_ * column + i / kWarpLanes)], 4, &b[i]);
    for (std::size_t lower = 0; lower < 2; ++lower) {
      const std::size_t element = column / 2 * 4 + 2 * lower + column % 2;
      u32* words =
          group_.words(product.step->out[is_f16 ? element / 2 : element]) + product.first_lane;
      const std::size_t shift = 16 * (element % 2);
      Fp8Sums::Row sums;
      for (std::size_t lane = 0; lane < kWarpLanes; ++lane) {
        sums[lane] = is_f16 ? value_of(words[lane] >> shift & 0xffff, Mod::F16)
                            : std::bit_cast<f32>(words[lane]);
      }
      for (std::size_t k = 0; k < depth_; k += step_depth_)
        adder.add(sums, &a_[lower][k * kWarpLanes], &b[k * kWarpLanes], step_depth_);
      for (std::size_t lane = 0; lane < kWarpLanes; ++lane) {
        words[lane] = is_f16
                          ? (words[lane] & ~(0xffffU << shift)) | u32{f16(sums[lane]).bits} << shift
                          : std::bit_cast<u32>(sums[lane]);
      }
    }
  }
}

void Multiplier::compute(const Batch& batch) {
  const Products products = batch.products();
  const Product& first = *products.front();
  const std::span<const Slot> sums = first.step->out;
  if (!first.accumulates) {
    for (const Slot slot : sums) std::fill_n(group_.words(slot) + first.first_lane, kWarpLanes, 0);
  }
  const isa::MatrixFormats formats = isa::matrix_formats(isa::Op::Wgmma, modifiers_of(first));
  if (formats.a == Mod::B1) return count_bits(first);

  if (!holds_b_of(products)) {
    const isa::MatrixShape shape = modifiers_of(first).shape();
    b_source_ = batch;
    tiles_ = static_cast<std::size_t>(shape.n) / 8;
    step_depth_ = static_cast<std::size_t>(shape.k);
    depth_ = step_depth_ * products.size();
    for (std::size_t i = 0; i < products.size(); ++i)
      read_b(*products[i], formats.b, i * step_depth_);
  }
  for (std::size_t i = 0; i < products.size(); ++i)
    spread_a(read_a(*products[i]), formats.a, products[i]->operands.negates, i * step_depth_);
  if (formats.a == Mod::E4m3 || formats.a == Mod::E5m2) return add_fp8(first, formats);
  formats.d == Mod::F32 ? multiply(group_.registers() + sizeof(u32) * first.first_lane, sums)
                        : add_through_f32(first, formats.d);
}

}  // namespace ptxgen::cpu
