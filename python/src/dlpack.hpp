// DLPack's element types as the library's own.
#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>
#include <optional>
#include <ptxgen/type.hpp>

namespace ptxgen::python::dlpack {

/// Types that the library lacks, such as bool, are untyped bits.
inline std::optional<Type> type_of(DLDataType element) {
  using enum Type;
  const auto by_size = [&](Type of_8, Type of_16, Type of_32, Type of_64) -> std::optional<Type> {
    switch (element.bits * element.lanes) {
      case 8: return of_8;
      case 16: return of_16;
      case 32: return of_32;
      case 64: return of_64;
      default: return std::nullopt;
    }
  };
  switch (element.lanes == 1 ? int{element.code} : int{kDLOpaqueHandle}) {
    case kDLInt: return by_size(S8, S16, S32, S64);
    case kDLUInt: return by_size(U8, U16, U32, U64);
    case kDLFloat: return by_size(B8, F16, F32, F64);
    case kDLBfloat: return by_size(B8, BF16, B32, B64);
    case kDLFloat8_e4m3fn: return E4M3;
    case kDLFloat8_e5m2: return E5M2;
    default: return by_size(B8, B16, B32, B64);
  }
}

inline DLDataType element_of(Type type) {
  const DLDataTypeCode code = type == Type::BF16   ? kDLBfloat
                              : type == Type::E4M3 ? kDLFloat8_e4m3fn
                              : type == Type::E5M2 ? kDLFloat8_e5m2
                              : is_float(type)     ? kDLFloat
                              : is_signed(type)    ? kDLInt
                                                   : kDLUInt;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(type)), 1};
}

}  // namespace ptxgen::python::dlpack
