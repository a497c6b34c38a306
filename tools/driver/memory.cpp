// Device memory and tensor maps.
#include <bit>

#include "cpu/tensor_map_layout.hpp"
#include "driver/state.hpp"
#include "tensor_map.hpp"

namespace ptxgen::cuda {
namespace {

/// The allocation that a pointer is in, and the pointer's offset there.
std::pair<Allocation&, std::size_t> locate(OpaqueContext& context, DevicePointer pointer) {
  auto after = context.memory.upper_bound(pointer);
  require(after != context.memory.begin());
  --after;
  return {after->second, pointer - after->first};
}

Type type_of(TensorElement element) {
  switch (element) {
    case TensorElement::U8: return Type::U8;
    case TensorElement::U16: return Type::U16;
    case TensorElement::S32: return Type::S32;
    case TensorElement::U64: return Type::U64;
    case TensorElement::S64: return Type::S64;
    case TensorElement::F16: return Type::F16;
    case TensorElement::F32: return Type::F32;
    case TensorElement::F64: return Type::F64;
    case TensorElement::BF16: return Type::BF16;
    case TensorElement::TF32: return Type::TF32;
    default: return Type::U32;
  }
}

}  // namespace

Result cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  return in_context(__func__, [&](const OpaqueContext& context) {
    const State& state = State::instance();
    *total = state.memory_bytes;
    *free = std::min(*total - context.used_bytes, state.interpreter.memory().free);
  });
}

Result cuMemAlloc_v2(DevicePointer* pointer, std::size_t bytes) {
  return in_context(__func__, [&](OpaqueContext& context) {
    const State& state = State::instance();
    require(bytes != 0);
    require(bytes <= state.memory_bytes - context.used_bytes, Result::OutOfMemory);
    Allocation allocation = state.interpreter.allocate_bytes(bytes);
    *pointer = DeviceSpan(allocation).address;
    context.memory.emplace(*pointer, std::move(allocation));
    context.used_bytes += bytes;
  });
}

Result cuMemFree_v2(DevicePointer pointer) {
  return in_context(__func__, [&](OpaqueContext& context) {
    require(context.memory.contains(pointer));
    context.used_bytes -= context.memory.extract(pointer).mapped().bytes();
  });
}

Result cuMemcpyHtoD_v2(DevicePointer to, const void* from, std::size_t bytes) {
  return in_context(__func__, [&](OpaqueContext& context) {
    const auto [allocation, offset] = locate(context, to);
    allocation.write({static_cast<const std::byte*>(from), bytes}, offset);
  });
}

Result cuMemcpyDtoH_v2(void* to, DevicePointer from, std::size_t bytes) {
  return in_context(__func__, [&](OpaqueContext& context) {
    const auto [allocation, offset] = locate(context, from);
    allocation.read({static_cast<std::byte*>(to), bytes}, offset);
  });
}

Result cuMemcpyDtoD_v2(DevicePointer to, DevicePointer from, std::size_t bytes) {
  return in_context(__func__, [&](OpaqueContext& context) {
    const auto [source, source_offset] = locate(context, from);
    const auto [destination, offset] = locate(context, to);
    require(bytes <= source.bytes());
    std::vector<std::byte> passing(bytes);
    source.read(passing, source_offset);
    destination.write(passing, offset);
  });
}

Result cuMemsetD8_v2(DevicePointer to, unsigned char value, std::size_t bytes) {
  return in_context(__func__, [&](OpaqueContext& context) {
    const auto [allocation, offset] = locate(context, to);
    require(bytes <= allocation.bytes());
    allocation.write(std::vector(bytes, std::byte{value}), offset);
  });
}

Result cuTensorMapEncodeTiled(TensorMapBytes* map, TensorElement element, std::uint32_t rank,
                              void* data, const std::uint64_t* dims, const std::uint64_t* strides,
                              const std::uint32_t* box, const std::uint32_t* element_strides,
                              TensorInterleave interleave, TensorSwizzle swizzle,
                              TensorPromotion /*promotion*/, TensorFill fill) {
  return in_context(__func__, [&](const OpaqueContext& context) {
    require(context.capability.major >= 9, Result::NotSupported);
    require(rank >= 1 && rank <= 5 && strides != nullptr && std::bit_cast<u64>(map) % 64 == 0 &&
            swizzle <= TensorSwizzle::Bytes128);
    const bool is_plain = std::count(element_strides, element_strides + rank, 1) == rank &&
                          interleave == TensorInterleave::None && fill == TensorFill::Zeros;
    require(is_plain, Result::NotSupported);
    const int swizzle_bytes = swizzle == TensorSwizzle::None ? 0 : 16 << static_cast<int>(swizzle);
    const TensorMap described{{std::bit_cast<u64>(data)},    type_of(element),
                              {dims, dims + rank},           {box, box + rank},
                              {strides, strides + rank - 1}, swizzle_bytes};
    *map = std::bit_cast<TensorMapBytes>(cpu::encode_tensor_map(checked(described)));
  });
}

}  // namespace ptxgen::cuda
