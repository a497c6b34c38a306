#include "support/gguf_reference.hpp"

#include <algorithm>
#include <cmath>
#include <ptxgen/error.hpp>
#include <random>

namespace ptxgen::tools::reference {
namespace {

double half_at(const u8* bytes) {
  return static_cast<f32>(f16::from_bits(static_cast<u16>(bytes[0] | bytes[1] << 8)));
}
int nibble(u8 byte, int which) { return byte >> 4 * which & 15; }
int in_small_block(const u8* codes, int e) { return nibble(codes[e % 16], e / 16); }

double k_quant(const u8* block, int e, const u8* codes, int fifth_bit) {
  const u8* s = block + 4;
  const int j = e / 32;
  const int scale = j < 4 ? s[j] % 64 : nibble(s[j + 4], 0) + 16 * (s[j - 4] / 64);
  const int least = j < 4 ? s[j + 4] % 64 : nibble(s[j + 4], 1) + 16 * (s[j] / 64);
  const int code = nibble(codes[32 * (j / 2) + e % 32], j % 2) + 16 * fifth_bit;
  return half_at(block) * scale * code - half_at(block + 2) * least;
}

double q6_k(const u8* block, int e) {
  const int half = e / 128;
  const int r = e % 128;
  const int code = nibble(block[64 * half + r % 64], r / 64) +
                   16 * (block[128 + 32 * half + r % 32] >> 2 * (r / 32) & 3);
  return half_at(block + 208) * static_cast<s8>(block[192 + e / 16]) * (code - 32);
}

double mxfp4(const u8* block, int e) {
  constexpr double kSizes[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
  const int code = in_small_block(block + 1, e);
  return std::ldexp(code < 8 ? kSizes[code] : -kSizes[code - 8], block[0] - 127);
}

struct BlockType {
  std::string_view name;
  std::size_t weights;
  std::size_t bytes;
  double (*weight)(const u8* block, int e);
  /// Where its scales in f16 lie, how many they are, and how much larger a weight usually is.
  std::size_t first_scale;
  std::size_t scales;
  double gain;
};

constexpr BlockType kTypes[] = {
    {"q4_0", 32, 18, [](const u8* b, int e) { return half_at(b) * (in_small_block(b + 2, e) - 8); },
     0, 1, 4},
    {"q5_0", 32, 22,
     [](const u8* b, int e) {
       return half_at(b) * (in_small_block(b + 6, e) + 16 * (b[2 + e / 8] >> e % 8 & 1) - 16);
     },
     0, 1, 8},
    {"q8_0", 32, 34, [](const u8* b, int e) { return half_at(b) * static_cast<s8>(b[2 + e]); }, 0,
     1, 64},
    {"q4_k", 256, 144, [](const u8* b, int e) { return k_quant(b, e, b + 16, 0); }, 0, 2, 256},
    {"q5_k", 256, 176,
     [](const u8* b, int e) { return k_quant(b, e, b + 48, b[16 + e % 32] >> e / 32 & 1); }, 0, 2,
     512},
    {"q6_k", 256, 210, q6_k, 208, 1, 1024},
    {"mxfp4", 32, 17, mxfp4, 0, 0, 2}};

const BlockType& type_of(std::string_view format) {
  for (const BlockType& type : kTypes) {
    if (type.name == format) return type;
  }
  throw ArgumentError("there is no reference for " + std::string(format));
}

}  // namespace

std::vector<double> dequantise(std::string_view format, std::span<const u8> blocks) {
  const BlockType& type = type_of(format);
  std::vector<double> weights(blocks.size() / type.bytes * type.weights);
  for (std::size_t i = 0; i < weights.size(); ++i)
    weights[i] =
        type.weight(&blocks[i / type.weights * type.bytes], static_cast<int>(i % type.weights));
  return weights;
}

std::vector<u8> random_blocks(std::string_view format, std::size_t weights, double size, u64 seed) {
  const BlockType& type = type_of(format);
  std::mt19937_64 engine(seed);
  std::vector<u8> blocks(weights / type.weights * type.bytes);
  std::generate(blocks.begin(), blocks.end(), [&] { return static_cast<u8>(engine()); });
  for (std::size_t first = 0; first < blocks.size(); first += type.bytes) {
    const auto scale = [&] {
      return size / type.gain * (static_cast<double>(engine() % 1024) - 511.5) / 256;
    };
    if (type.scales == 0) blocks[first] = static_cast<u8>(127 + std::ilogb(scale()));
    for (std::size_t i = 0; i < type.scales; ++i) {
      const u16 bits = f16(scale()).bits;
      blocks[first + type.first_scale + 2 * i] = static_cast<u8>(bits);
      blocks[first + type.first_scale + 2 * i + 1] = static_cast<u8>(bits >> 8);
    }
  }
  return blocks;
}

}  // namespace ptxgen::tools::reference
