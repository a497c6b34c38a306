#pragma once

#include <algorithm>
#include <bit>

#include "packed_launch.hpp"

namespace ptxgen::cpu {

/// What the 128 bytes of a tensor map hold on the interpreter. A GPU's are opaque.
///
/// A kernel can put anything here, so it is checked at each use.
struct TensorMapLayout {
  static constexpr std::size_t kMaxRank = 5;

  u64 address = 0;
  std::array<u64, kMaxRank> dims{};
  std::array<u64, kMaxRank - 1> strides{};  ///< in bytes, from the second dimension on
  std::array<u32, kMaxRank> box{};
  std::array<u8, kMaxRank> steps{1, 1, 1, 1, 1};  ///< from one element of the box to the next
  u8 last_dimension = 0;
  Type element = Type::U8;
  // These are numbered as `tensormap.replace` numbers them.
  u8 swizzle = 0;
  u8 interleave = 0;
  u8 fill = 0;
  std::array<u8, 18> unused{};

  /// In bytes, and 16 without a swizzle.
  u32 swizzle_width() const { return 16U << swizzle; }
};

inline backend::EncodedTensorMap encode_tensor_map(const TensorMap& map) {
  TensorMapLayout layout{
      .address = map.data.address,
      .last_dimension = static_cast<u8>(map.dims.size() - 1),
      .element = map.element,
      .swizzle = static_cast<u8>(std::bit_width(static_cast<u32>(map.swizzle) / 32))};
  std::copy(map.dims.begin(), map.dims.end(), layout.dims.begin());
  std::copy(map.strides.begin(), map.strides.end(), layout.strides.begin());
  std::copy(map.box.begin(), map.box.end(), layout.box.begin());
  return std::bit_cast<backend::EncodedTensorMap>(layout);
}

}  // namespace ptxgen::cpu
