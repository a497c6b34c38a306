#include "tensor_map.hpp"

#include <fmt/format.h>

#include <ptxgen/error.hpp>

namespace ptxgen {
namespace {

constexpr std::size_t kMaxRank = 5;
constexpr u64 kAlignment = 16;
constexpr u64 kMaxDimension = u64{1} << 32;
constexpr u64 kStrideLimit = u64{1} << 40;
constexpr u32 kMaxBoxSide = 256;

void require(bool holds, std::string_view rule) {
  if (!holds) throw ArgumentError(fmt::format("in a tensor map, {}", rule));
}

}  // namespace

TensorMap checked(TensorMap map) {
  __extension__ using Wide = unsigned __int128;
  const std::size_t rank = map.dims.size();
  const auto element = static_cast<u64>(size_of(map.element));
  require(element >= 1 && element <= 8, "an element has 1 to 8 bytes");
  require(rank >= 1 && rank <= kMaxRank, "the rank is from 1 to 5");
  require(map.box.size() == rank, "the box has the rank of the tensor");
  require(map.strides.empty() || map.strides.size() == rank - 1,
          "each dimension but the first has a stride");
  require(map.data.address != 0 && map.data.address % kAlignment == 0,
          "the data is aligned to 16 bytes");
  for (std::size_t d = 0; d < rank; ++d) {
    require(map.dims[d] >= 1 && map.dims[d] <= kMaxDimension, "a dimension is from 1 to 2^32");
    require(map.box[d] >= 1 && map.box[d] <= kMaxBoxSide, "a side of the box is from 1 to 256");
  }
  const u64 box_bytes = map.box[0] * element;
  require(box_bytes % kAlignment == 0, "the box's innermost side is a multiple of 16 bytes");
  require(map.swizzle == 0 || map.swizzle == 32 || map.swizzle == 64 || map.swizzle == 128,
          "the swizzle is 0, 32, 64 or 128");
  require(map.swizzle == 0 || box_bytes <= static_cast<u64>(map.swizzle),
          "the box's innermost side is no wider than the swizzle");

  Wide reach = Wide{map.dims[0]} * element;
  for (std::size_t d = 1; d < rank; ++d) {
    if (map.strides.size() < d)
      map.strides.push_back(static_cast<u64>(std::min<Wide>(reach, kStrideLimit)));
    const u64 stride = map.strides[d - 1];
    require(stride % kAlignment == 0 && stride < kStrideLimit,
            "a stride is a multiple of 16 bytes below 2^40");
    reach += Wide{map.dims[d] - 1} * stride;
  }
  if (map.data.bytes && reach > *map.data.bytes) {
    throw ShapeError(fmt::format("a tensor map reaches {} bytes of a buffer of {}",
                                 static_cast<u64>(std::min<Wide>(reach, UINT64_MAX)),
                                 *map.data.bytes));
  }
  return map;
}

}  // namespace ptxgen
