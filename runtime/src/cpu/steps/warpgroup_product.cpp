#include "cpu/steps/warpgroup_product.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "cpu/steps/bulk.hpp"

namespace ptxgen::cpu {
namespace {

using isa::Mod;

constexpr std::size_t kTileWords = std::size_t{2} * kWarpLanes;

f32 value_of(u32 bits, Mod format) {
  if (format == Mod::TF32) return std::bit_cast<f32>(bits & 0xffff'e000);
  if (isa::bits_in(format) != 8) return static_cast<f32>(isa::decode_element(bits, format));
  static const auto tables = [] {
    std::array<std::array<f32, 256>, 4> all{};
    std::size_t table = 0;
    for (const Mod each : {Mod::E4m3, Mod::E5m2, Mod::S8, Mod::U8}) {
      for (u32 byte = 0; byte < 256; ++byte)
        all[table][byte] = static_cast<f32>(isa::decode_element(byte, each));
      ++table;
    }
    return all;
  }();
  return tables[format == Mod::E4m3   ? 0
                : format == Mod::E5m2 ? 1
                : format == Mod::S8   ? 2
                                      : 3][bits & 0xff];
}

/// Element `part` of word `i` goes to `planes[part * count + i]`.
void widen(const Simd& simd, Mod format, const u32* words, std::size_t count, f32* planes) {
  const auto bits = static_cast<u32>(isa::bits_in(format));
  if (bits == 16 && simd.widen_pairs != nullptr)
    return simd.widen_pairs(isa::type_holding(format), words, planes, planes + count, count);
  for (u32 shift = 0; shift < 32; shift += bits) {
    for (std::size_t i = 0; i < count; ++i) *planes++ = value_of(words[i] >> shift, format);
  }
}

}  // namespace

SharedMatrix::SharedMatrix(const Product& product, const Group& group, u64 descriptor,
                           bool is_transposed)
    : product_(product), group_(group), is_transposed_(is_transposed) {
  const auto field = [descriptor](int first) {
    return static_cast<u32>(descriptor >> first & 0x3fff) * 16;
  };
  start_ = field(0);
  leading_offset_ = field(16);
  stride_offset_ = field(32);
  pattern_start_ = static_cast<u32>(descriptor >> 49 & 7) * 128;
  width_ = std::array{kLineBytes, 128U, 64U, 32U}[descriptor >> 62];
}

SharedMatrix SharedMatrix::a_of(const Product& product, const Group& group) {
  return {product, group, *product.a_descriptor, product.transposes_a};
}

SharedMatrix SharedMatrix::b_of(const Product& product, const Group& group) {
  return {product, group, product.b_descriptor, product.transposes_b};
}

SharedMatrix::Lines SharedMatrix::lines_of(u32 tile) const {
  const bool is_swizzled = width_ != kLineBytes;
  u32 first = start_ + tile * stride_offset_;
  u32 to_second_half = is_swizzled ? kLineBytes : leading_offset_;
  if (is_swizzled && is_transposed_) {
    first = start_ + tile * kLineBytes / width_ * leading_offset_ + tile * kLineBytes % width_;
    to_second_half = stride_offset_;
  }
  Lines lines;
  u32 furthest = 0;
  for (u32 i = 0; i < kLinesPerTile; ++i) {
    const u32 plain = first + i / 8 * to_second_half + i % 8 * width_;
    lines[i] = swizzled(plain - pattern_start_, width_) + pattern_start_;
    furthest = std::max(furthest, lines[i]);
  }
  if (const u64 bytes = group_.block().shared.bytes; furthest + kLineBytes > bytes) {
    group_.fault(*product_.step, product_.first_lane,
                 {rule::kSharedOutOfBounds,
                  fmt::format("a matrix descriptor reaches offset {}, outside the {} bytes of "
                              "shared memory",
                              furthest, bytes)});
  }
  return lines;
}

void Multiplier::read_tile(const SharedMatrix& matrix, u32 tile, bool along_k, u32* to) const {
  const SharedMatrix::Lines offsets = matrix.lines_of(tile);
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

void Multiplier::read_b(const Product& product, Mod format) {
  if (b_step_ == product.step && b_descriptor_ == product.b_descriptor) return;
  b_step_ = product.step;
  b_descriptor_ = product.b_descriptor;
  const isa::MatrixShape shape = product.step->instruction->modifiers.shape();
  tiles_ = static_cast<std::size_t>(shape.n) / 8;
  depth_ = static_cast<std::size_t>(shape.k);

  // Across k, a word of 16-bit elements has an even column and an odd one, as the panel wants.
  const bool has_pairs = isa::bits_in(format) == 16;
  const SharedMatrix matrix = SharedMatrix::b_of(product, group_);
  for (u32 tile = 0; tile < tiles_; ++tile)
    read_tile(matrix, tile, !has_pairs, &b_words_[tile * kTileWords]);
  if (has_pairs)
    return widen(group_.simd(), format, b_words_.data(), tiles_ * kTileWords, b_.data());
  if (format == Mod::B1) return;

  const std::size_t parts = depth_ / 8;
  for (std::size_t i = 0; i < tiles_ * kTileWords; ++i) {
    const std::size_t column = i / 4 % 8;
    const std::size_t first_k = (i / kWarpLanes % 2 * 4 + i % 4) * parts;
    f32* to = &b_[4 * ((column % 2 * tiles_ + i / kTileWords) * depth_ + first_k) + column / 2];
    for (std::size_t part = 0; part < parts; ++part)
      to[4 * part] = value_of(b_words_[i] >> 8 * part, format);
  }
}

void Multiplier::spread_a(const FragmentOfA& a, Mod format, bool negates) {
  alignas(64) std::array<f32, 4 * sizeof a / sizeof(u32)> planes;
  widen(group_.simd(), format, a.data(), a.size(), planes.data());
  const std::size_t parts = depth_ / 8;
  const f32 sign = negates ? -1.0F : 1.0F;
  for (std::size_t part = 0; part < parts; ++part) {
    for (std::size_t column = 0; column < 8; ++column) {
      const f32* from = &planes[part * a.size() + column / 4 * kTileWords + column % 4];
      f32* to = &a_[(column * parts + part) * kTileWords];
      for (std::size_t lane = 0; lane < kTileWords; lane += 4)
        std::fill_n(to + lane, 4, sign * from[lane]);
    }
  }
}

void Multiplier::multiply(Sums sums) const {
  const auto* rows = reinterpret_cast<f32* const*>(sums.data());
  if (group_.simd().multiply_panels != nullptr)
    return group_.simd().multiply_panels(rows, a_.data(), b_.data(), tiles_, depth_);
  for (std::size_t i = 0; i < sums.size(); ++i) {
    for (std::size_t k = 0; k < depth_; ++k) {
      const f32* a = &a_[(2 * k + i / 2 % 2) * kWarpLanes];
      const f32* b = &b_[4 * ((i % 2 * tiles_ + i / 4) * depth_ + k)];
      for (std::size_t lane = 0; lane < kWarpLanes; ++lane) rows[i][lane] += a[lane] * b[lane % 4];
    }
  }
}

void Multiplier::count_bits(const FragmentOfA& a, Sums sums) const {
  for (std::size_t i = 0; i < sums.size(); ++i) {
    for (std::size_t lane = 0; lane < kWarpLanes; ++lane) {
      const u32* row = &a[i / 2 % 2 * kWarpLanes + lane / 4 * 4];
      const u32* column = &b_words_[i / 4 * kTileWords + 4 * (2 * (lane % 4) + i % 2)];
      for (std::size_t word = 0; word < 8; ++word) {
        sums[i][lane] += static_cast<u32>(std::popcount(row[word / 4 * kTileWords + word % 4] &
                                                        column[word / 4 * kWarpLanes + word % 4]));
      }
    }
  }
}

void Multiplier::compute(const Product& product) {
  const Step& step = *product.step;
  const isa::MatrixFormats formats =
      isa::matrix_formats(isa::Op::Wgmma, step.instruction->modifiers);
  read_b(product, formats.b);
  FragmentOfA fetched;
  for (u32 lower = 0; lower < 2 && product.a_descriptor; ++lower) {
    alignas(64) std::array<u32, kTileWords> tile;
    read_tile(SharedMatrix::a_of(product, group_),
              2 * (group_.warp_of(product.first_lane) % 4) + lower, true, tile.data());
    for (std::size_t half = 0; half < 2; ++half)
      std::copy_n(&tile[half * kWarpLanes], kWarpLanes, &fetched[(2 * half + lower) * kWarpLanes]);
  }
  const FragmentOfA& a = product.a_descriptor ? fetched : product.a;

  std::array<u32*, 4 * kMaxTiles> places;
  const std::span<u32*> registers(places.data(), step.out.size());
  for (std::size_t i = 0; i < registers.size(); ++i) {
    registers[i] = group_.words(step.out[i]) + product.first_lane;
    if (!product.accumulates) std::fill_n(registers[i], kWarpLanes, 0);
  }
  if (formats.a == Mod::B1) return count_bits(a, registers);
  spread_a(a, formats.a, product.negates);
  if (formats.d == Mod::F32) return multiply(registers);

  // The other kinds of sum go through f32, which holds any one product of 8-bit integers exactly.
  alignas(64) std::array<PerLane<f32>, kMaxTiles> product_alone{};
  const auto alone = [&](std::size_t i) { return &product_alone[i / 4][i % 4 * kWarpLanes]; };
  std::array<u32*, 4 * kMaxTiles> rows;
  for (std::size_t i = 0; i < 4 * tiles_; ++i) rows[i] = reinterpret_cast<u32*>(alone(i));
  multiply({rows.data(), 4 * tiles_});
  using Limits = std::numeric_limits<s32>;
  const bool saturates = step.has(Mod::Satfinite);
  for (std::size_t i = 0; i < registers.size(); ++i) {
    for (std::size_t lane = 0; lane < kWarpLanes; ++lane) {
      u32& word = registers[i][lane];
      if (formats.d == Mod::S32) {
        const s64 sum = static_cast<s32>(word) + static_cast<s64>(alone(i)[lane]);
        word =
            static_cast<u32>(saturates ? std::clamp<s64>(sum, Limits::min(), Limits::max()) : sum);
      } else {
        const auto half = [&](u32 part) {
          const f64 old = isa::decode_float(word >> 16 * part & 0xffff, Type::F16);
          return isa::encode_float(old + alone(2 * i + part)[lane], Type::F16);
        };
        word = static_cast<u32>(half(0) | half(1) << 16);
      }
    }
  }
}

}  // namespace ptxgen::cpu
