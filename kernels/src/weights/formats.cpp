// The stock formats: for each, the hooks that decode it, and how a file's block is read.
#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstring>
#include <ptxgen/kernels/weight_format.hpp>

namespace ptxgen::kernels {
namespace {

using enum WeightFormat::Codes;
using Field = const Val<u32>&;

// Decoding.

/// A hook from a function of the first fields.
template <class Function>
WeightFormat::Term term(const Function& function) {
  return WeightFormat::Term([&](Field a, Field b, Field c, const HookTensors& /*none*/) {
    if constexpr (std::is_invocable_v<Function, Field>) {
      return function(a);
    } else if constexpr (std::is_invocable_v<Function, Field, Field>) {
      return function(a, b);
    } else {
      return function(a, b, c);
    }
  });
}

WeightFormat::Term always(f32 value) {
  return term([value](Field /*any*/) { return constant<f32>(value); });
}

Val<f32> half(Field bits) { return cast<f32>(bitcast<f16>(cast<u16>(bits))); }
Val<f32> whole(Field bits) { return cast<f32>(cast<s32>(bits)); }

/// A block's d and dmin; then for each 32 weights, a scale and a minimum of 6 bits each.
WeightFormat k_quant(std::string name, WeightFormat::Codes codes) {
  return {.name = std::move(name),
          .codes = codes,
          .fields = {{32, 128}, {8, 32}, {4, 32}},
          .scale = term([](Field d, Field low) { return half(d) * whole(low & 63); }),
          .offset = term([](Field d, Field low, Field high) {
            return -half(d >> 16) * whole(fma(high, 4, low >> 6));
          })};
}

Val<f32> q6_k_scale(Field d, Field scale) {
  return half(d) * cast<f32>(cast<s32>(scale << 24) >> 24);
}

/// 2^(exponent − 127), of which the least is subnormal.
Val<f32> power_of_two(Field exponent) { return bitcast<f32>(max(exponent << 23, 1 << 22)); }

// Reading.

template <class T>
u32 number_at(const u8* bytes) {
  T value = 0;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

/// Blocks of 32 begin with their scale. Their first 16 weights are the low nibbles.
template <class Scale, bool HasHighBits>
void read_nibbles(const u8* block, int first, WeightSlice& slice) {
  const auto at = static_cast<std::size_t>(first);
  slice.fields[0][at / 32] = number_at<Scale>(block);
  const u32 high = HasHighBits ? number_at<u32>(block + sizeof(Scale)) : 0;
  const u8* nibbles = block + sizeof(Scale) + (HasHighBits ? 4 : 0);
  for (std::size_t i = 0; i < 16; ++i) {
    slice.codes[at + i] = static_cast<u8>((nibbles[i] & 15) | (high >> i & 1) << 4);
    slice.codes[at + 16 + i] = static_cast<u8>(nibbles[i] >> 4 | (high >> (16 + i) & 1) << 4);
  }
}

void read_q8_0(const u8* block, int first, WeightSlice& slice) {
  const auto at = static_cast<std::size_t>(first);
  slice.fields[0][at / 32] = number_at<u16>(block);
  std::memcpy(&slice.codes[at], block + 2, 32);
}

template <bool HasHighBits>
void read_k_quant(const u8* block, int first, WeightSlice& slice) {
  const u8* packed = block + 4;
  const u8* high = block + 16;
  const u8* nibbles = high + (HasHighBits ? 32 : 0);
  slice.fields[0][0] = number_at<u32>(block);
  for (std::size_t run = 0; run < 4; ++run) {
    const std::size_t j = static_cast<std::size_t>(first) / 32 + run;
    const int scale = j < 4 ? packed[j] & 63 : (packed[j + 4] & 15) | packed[j - 4] >> 6 << 4;
    const int least = j < 4 ? packed[j + 4] & 63 : packed[j + 4] >> 4 | packed[j] >> 6 << 4;
    slice.fields[1][run] = static_cast<u32>(scale | (least & 3) << 6);
    slice.fields[2][run] = static_cast<u32>(least >> 2);
    for (std::size_t i = 0; i < 32; ++i) {
      const int fifth = HasHighBits ? high[i] >> j & 1 : 0;
      slice.codes[32 * run + i] =
          static_cast<u8>((nibbles[j / 2 * 32 + i] >> j % 2 * 4 & 15) | fifth << 4);
    }
  }
}

void read_q6_k(const u8* block, int first, WeightSlice& slice) {
  const u8* low = block + first / 2;
  const u8* high = block + 128 + first / 4;
  slice.fields[0][0] = number_at<u16>(block + 208);
  std::copy_n(block + 192 + first / 16, 8, slice.fields[1].begin());
  for (std::size_t run = 0; run < 4; ++run) {
    for (std::size_t i = 0; i < 32; ++i) {
      slice.codes[32 * run + i] = static_cast<u8>((low[run % 2 * 32 + i] >> run / 2 * 4 & 15) |
                                                  (high[i] >> 2 * run & 3) << 4);
    }
  }
}

}  // namespace

std::span<const GgufType> GgufType::all() {
  static const auto* const types = new std::vector<GgufType>{
      {{"q4_0", U4, {{16, 32}}, term(half), always(8)}, 32, 18, read_nibbles<u16, false>},
      {{"q5_0", U5, {{16, 32}}, term(half), always(16)}, 32, 22, read_nibbles<u16, true>},
      {{"q8_0", S8, {{16, 32}}, term(half)}, 32, 34, read_q8_0},
      {k_quant("q4_k", U4), 256, 144, read_k_quant<false>},
      {k_quant("q5_k", U5), 256, 176, read_k_quant<true>},
      {{"q6_k", U6, {{16, 128}, {8, 16}}, term(q6_k_scale), always(32)}, 256, 210, read_q6_k},
      {{"mxfp4", E2M1, {{8, 32}}, term(power_of_two)}, 32, 17, read_nibbles<u8, false>}};
  return *types;
}

const GgufType& GgufType::named(std::string_view name) {
  const auto is_alike = [](char given, char own) {
    return std::tolower(static_cast<unsigned char>(given)) == own;
  };
  std::string names;
  for (const GgufType& type : all()) {
    const std::string& own = type.format.name;
    if (std::equal(name.begin(), name.end(), own.begin(), own.end(), is_alike)) return type;
    names.append(names.empty() ? "" : ", ").append(own);
  }
  throw ArgumentError(fmt::format("there is no weight format '{}'; GGUF's are {}", name, names));
}

WeightReader GgufType::reader(const u8* blocks, s64 cols) const {
  return [this, blocks, cols](s64 row, s64 first_col, WeightSlice& slice) {
    const s64 end = std::min(first_col + WeightSlice::kDepth, cols);
    for (s64 col = first_col; col < end; col += block_depth) {
      const u8* block = blocks + (row * cols + col) / block_depth * block_bytes;
      read(block, static_cast<int>(col % std::max(block_depth, WeightSlice::kDepth)), slice);
    }
  };
}

WeightFormat int4_format(int span, Type scale) {
  if (scale != Type::F16 && scale != Type::BF16 && scale != Type::F32)
    throw ArgumentError(fmt::format("int4's scales are f16, bf16 or f32, not {}", name_of(scale)));
  return {"int4",
          U4,
          {{8 * size_of(scale), span}, {4, span}},
          term([scale](Field bits) {
            return scale == Type::F16 ? half(bits)
                                      : bitcast<f32>(bits << (scale == Type::BF16 ? 16 : 0));
          }),
          term([](Field /*scale*/, Field zero) { return whole(zero); })};
}

}  // namespace ptxgen::kernels
