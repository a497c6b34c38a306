// The parts of DLPack's C interface, version 1.3, that nanobind does not declare.
#pragma once

#include <nanobind/ndarray.h>

#include <cstdint>
#include <optional>
#include <ptxgen/type.hpp>

namespace ptxgen::python::dlpack {

using Array = nanobind::dlpack::dltensor;
using Element = nanobind::dlpack::dtype;

struct Version {
  std::uint32_t major;
  std::uint32_t minor;
};

/// What a capsule named "dltensor_versioned" holds. One named "dltensor" begins with its Array.
struct VersionedArray {
  Version version;
  void* manager;
  void (*deleter)(VersionedArray*);
  std::uint64_t flags;
  Array array;
};

/// What the capsule `__dlpack_c_exchange_api__` of an array's type holds. Each function gives 0,
/// or else has set a Python exception.
struct Exchange {
  Version version;
  const void* older;
  const void* unused[3];
  /// Valid while the object is unchanged. It may be null.
  int (*describe)(void* object, Array* array);
  int (*current_stream)(std::int32_t device_type, std::int32_t device, void** stream);
};

/// Types that PTX has no registers for, such as bool and fp8, are untyped bits.
inline std::optional<Type> type_of(Element element) {
  using enum Type;
  using Code = nanobind::dlpack::dtype_code;
  const auto by_size = [&](Type of_8, Type of_16, Type of_32, Type of_64) -> std::optional<Type> {
    switch (element.bits * element.lanes) {
      case 8: return of_8;
      case 16: return of_16;
      case 32: return of_32;
      case 64: return of_64;
      default: return std::nullopt;
    }
  };
  switch (element.lanes == 1 ? Code{element.code} : Code::Bool) {
    case Code::Int: return by_size(S8, S16, S32, S64);
    case Code::UInt: return by_size(U8, U16, U32, U64);
    case Code::Float: return by_size(B8, F16, F32, F64);
    case Code::Bfloat: return by_size(B8, BF16, B32, B64);
    default: return by_size(B8, B16, B32, B64);
  }
}

inline Element element_of(Type type) {
  using Code = nanobind::dlpack::dtype_code;
  const Code code = type == Type::BF16 ? Code::Bfloat
                    : is_float(type)   ? Code::Float
                    : is_signed(type)  ? Code::Int
                                       : Code::UInt;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(type)), 1};
}

}  // namespace ptxgen::python::dlpack
