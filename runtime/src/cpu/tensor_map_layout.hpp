#pragma once

#include <algorithm>
#include <bit>

#include "backend.hpp"

namespace ptxgen::cpu {

/// What the 128 bytes of a tensor map hold on the interpreter. A GPU's are opaque.
struct TensorMapLayout {
  u64 address;
  std::array<u64, 5> dims;
  std::array<u64, 4> strides;
  std::array<u32, 5> box;
  u32 rank;
  u32 element_bytes;
  u32 swizzle;
  std::array<u32, 4> unused;
};

inline backend::EncodedTensorMap encode_tensor_map(const TensorMap& map) {
  TensorMapLayout layout{map.data.address,
                         {},
                         {},
                         {},
                         static_cast<u32>(map.dims.size()),
                         static_cast<u32>(size_of(map.element)),
                         static_cast<u32>(map.swizzle),
                         {}};
  std::copy(map.dims.begin(), map.dims.end(), layout.dims.begin());
  std::copy(map.strides.begin(), map.strides.end(), layout.strides.begin());
  std::copy(map.box.begin(), map.box.end(), layout.box.begin());
  return std::bit_cast<backend::EncodedTensorMap>(layout);
}

}  // namespace ptxgen::cpu
