#pragma once

#include <cstddef>
#include <optional>
#include <ptxgen/type.hpp>
#include <variant>
#include <vector>

namespace ptxgen {

/// A stretch of device memory that somebody else owns. A Buffer converts to one.
///
/// Whatever a span knows is checked at launch. `DeviceSpan{address}` wraps a foreign pointer and
/// knows nothing; `DeviceSpan{}` is a null pointer.
struct DeviceSpan {
  u64 address = 0;
  std::optional<std::size_t> bytes{};
  std::optional<Type> element{};
  std::optional<int> device{};  ///< the owner's Device::id()

  /// The span without its first `count` bytes. Throws ShapeError if it is shorter than that.
  DeviceSpan skip_bytes(std::size_t count) const;
};

/// A number and the type it was written in.
struct Number {
  Type type = Type::S32;
  u64 bits = 0;

  /// The same number in another type: nothing if an integer would change, or a float become one.
  std::optional<Number> converted_to(Type wanted) const;
};

/// The bytes of a struct that is passed by value.
struct RawBytes {
  std::vector<std::byte> bytes;
};

/// A tiled tensor map, which the device encodes into a 128-byte parameter at launch.
/// Dimensions come innermost first; reads outside the tensor give zeros.
struct TensorMap {
  static constexpr std::size_t kBytes = 128;

  DeviceSpan data;
  Type element = Type::F32;
  std::vector<u64> dims;
  std::vector<u32> box;
  std::vector<u64> strides{};  ///< in bytes, for all but the innermost; empty if dense
  int swizzle = 0;             ///< 0, 32, 64 or 128 bytes
};

/// A pointer into a plan's scratch memory.
struct WorkspacePointer {
  /// Of the scratch memory as a whole.
  static constexpr u64 kAlignment = 16;

  std::size_t offset = 0;
};

/// One actual parameter of a launch.
struct Argument {
  std::variant<DeviceSpan, Number, RawBytes, TensorMap, WorkspacePointer> value;

  template <class T>
  requires std::is_convertible_v<const T&, DeviceSpan> Argument(const T& memory)
      : value(static_cast<DeviceSpan>(memory)) {}
  template <Scalar T>
  Argument(T number) : value(Number{type_of<T>(), bits_of(number)}) {}
  Argument(Number number) : value(number) {}
  Argument(RawBytes bytes) : value(std::move(bytes)) {}
  Argument(TensorMap map) : value(std::move(map)) {}
  Argument(WorkspacePointer pointer) : value(pointer) {}
};

using Arguments = std::vector<Argument>;

}  // namespace ptxgen
