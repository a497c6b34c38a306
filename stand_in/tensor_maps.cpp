// Tensor maps, in the interpreter's own layout.
#include <bit>

#include "cpu/tensor_map_layout.hpp"
#include "state.hpp"
#include "tensor_map.hpp"

namespace ptxgen::standin {
namespace {

/// In the order of CUtensorMapDataType. Flushing to zero matters only to a reduction.
constexpr std::array kElements = {Type::U8,  Type::U16,  Type::U32, Type::S32, Type::U64,
                                  Type::S64, Type::F16,  Type::F32, Type::F64, Type::BF16,
                                  Type::F32, Type::TF32, Type::TF32};
constexpr int kWidestSwizzle = 3;

void require_aligned(const TensorMapBytes* map) {
  require(map != nullptr && std::bit_cast<u64>(map) % 64 == 0);
}

}  // namespace

Result cuTensorMapEncodeTiled(TensorMapBytes* map, int element, u32 rank, void* data,
                              const u64* dims, const u64* strides, const u32* box,
                              const u32* element_strides, int interleave, int swizzle,
                              int /*promotion*/, int fill) {
  return in_context(__func__, [&](const Context& context) {
    require(context.gpu->capability.major >= 9, Result::NotSupported);
    require_aligned(map);
    require(rank >= 1 && rank <= cpu::TensorMapLayout::kMaxRank && dims != nullptr &&
            strides != nullptr && box != nullptr && element_strides != nullptr && element >= 0 &&
            swizzle >= 0);
    require_supported(element < std::ssize(kElements) && swizzle <= kWidestSwizzle,
                      "there are no packed elements, and no swizzles with wider atoms");
    require_supported(std::count(element_strides, element_strides + rank, 1) == rank &&
                          interleave == 0 && fill == 0,
                      "a map takes every element, is not interleaved, and fills with zeros");
    TensorMap described;
    described.data = {std::bit_cast<u64>(data)};
    described.element = kElements[static_cast<std::size_t>(element)];
    described.dims = {dims, dims + rank};
    described.box = {box, box + rank};
    described.strides = {strides, strides + rank - 1};
    described.swizzle = swizzle == 0 ? 0 : 16 << swizzle;
    *map = std::bit_cast<TensorMapBytes>(cpu::encode_tensor_map(checked(described)));
  });
}

Result cuTensorMapReplaceAddress(TensorMapBytes* map, void* data) {
  return in_context(__func__, [&](Context&) {
    require_aligned(map);
    auto layout = std::bit_cast<cpu::TensorMapLayout>(*map);
    layout.address = std::bit_cast<u64>(data);
    require(layout.address != 0 && layout.address % 16 == 0);
    *map = std::bit_cast<TensorMapBytes>(layout);
  });
}

}  // namespace ptxgen::standin
