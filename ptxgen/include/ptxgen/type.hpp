#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

namespace ptxgen {

/// A PTX data type, as a value.
enum class Type : std::uint8_t {
  Pred,
  B8,
  B16,
  B32,
  B64,
  B128,
  U8,
  U16,
  U32,
  U64,
  S8,
  S16,
  S32,
  S64,
  F16,
  F16x2,
  BF16,
  BF16x2,
  TF32,
  F32,
  F64,
  E4M3,  ///< fp8 with no infinity: float8_e4m3fn
  E5M2,
};

/// PTX's spelling, without the dot: "bf16".
std::string_view name_of(Type type);
std::optional<Type> type_named(std::string_view name);

/// Bytes in memory. A predicate, which cannot be stored, has none.
constexpr int size_of(Type type) {
  using enum Type;
  switch (type) {
    case Pred: return 0;
    case B8:
    case U8:
    case S8:
    case E4M3:
    case E5M2: return 1;
    case B16:
    case U16:
    case S16:
    case F16:
    case BF16: return 2;
    case B64:
    case U64:
    case S64:
    case F64: return 8;
    case B128: return 16;
    default: return 4;
  }
}

constexpr bool is_untyped(Type type) { return type >= Type::B8 && type <= Type::B128; }
constexpr bool is_integer(Type type) { return type >= Type::U8 && type <= Type::S64; }
constexpr bool is_signed(Type type) { return type >= Type::S8 && type <= Type::S64; }
constexpr bool is_float(Type type) { return type >= Type::F16; }
constexpr bool is_fp8(Type type) { return type >= Type::E4M3; }

// The host's names for PTX's types.
using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using s8 = std::int8_t;
using s16 = std::int16_t;
using s32 = std::int32_t;
using s64 = std::int64_t;
using f32 = float;
using f64 = double;

/// A 16-bit float for storage. It has no arithmetic: widen it to float first.
template <Type Format>
struct Half {
  u16 bits = 0;

  Half() = default;
  /// Rounds to nearest, ties to even.
  explicit Half(double value);
  explicit operator float() const;

  static Half from_bits(u16 bits) {
    Half half;
    half.bits = bits;
    return half;
  }
};
using f16 = Half<Type::F16>;
using bf16 = Half<Type::BF16>;

/// An 8-bit float for storage.
template <Type Format>
struct Fp8 {
  u8 bits = 0;

  Fp8() = default;
  /// Rounds to nearest, ties to even. What is too large becomes the largest finite value.
  explicit Fp8(double value);
  explicit operator float() const;
};
using e4m3 = Fp8<Type::E4M3>;
using e5m2 = Fp8<Type::E5M2>;

/// A host type that stands for a PTX type; bool stands for a predicate.
template <class T>
concept Scalar = std::is_integral_v<T> || std::is_same_v<T, f16> || std::is_same_v<T, bf16> ||
    std::is_same_v<T, f32> || std::is_same_v<T, f64> || std::is_same_v<T, e4m3> ||
    std::is_same_v<T, e5m2>;

template <Scalar T>
constexpr Type type_of() {
  using enum Type;
  if constexpr (std::is_same_v<T, bool>) {
    return Pred;
  } else if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
    return sizeof(T) == 1 ? S8 : sizeof(T) == 2 ? S16 : sizeof(T) == 4 ? S32 : S64;
  } else if constexpr (std::is_integral_v<T>) {
    return sizeof(T) == 1 ? U8 : sizeof(T) == 2 ? U16 : sizeof(T) == 4 ? U32 : U64;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? F32 : F64;
  } else if constexpr (sizeof(T) == 1) {
    return std::is_same_v<T, e4m3> ? E4M3 : E5M2;
  } else {
    return std::is_same_v<T, f16> ? F16 : BF16;
  }
}

/// The bits of a host value, extended with zeros.
template <Scalar T>
u64 bits_of(T value) {
  u64 bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  return bits;
}

/// A PTX state space: the kind of memory that an address refers to.
enum class Space : std::uint8_t { Generic, Global, Shared, Local, Const, Param };

/// The extent of a grid, a block or a cluster.
struct Dim3 {
  u32 x = 1;
  u32 y = 1;
  u32 z = 1;

  constexpr u64 volume() const { return u64{x} * y * z; }
  bool operator==(const Dim3&) const = default;
};

constexpr int kWarpSize = 32;

/// The number of pieces of size `piece` that cover `size`, which must not be negative.
template <class T>
constexpr T ceil_div(T size, std::type_identity_t<T> piece) {
  return size / piece + (size % piece != 0 ? 1 : 0);
}

/// The first multiple of `piece` that is no less than `size`.
template <class T>
constexpr T round_up(T size, std::type_identity_t<T> piece) {
  return ceil_div(size, piece) * piece;
}

}  // namespace ptxgen
