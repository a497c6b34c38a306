// Small pieces of DSL that several kernels use.
#pragma once

#include <optional>
#include <ptxgen/dsl.hpp>

namespace ptxgen::kernels {

/// The coordinates of a linear index, outermost first, given the sizes of all axes but the first.
inline Vals<u32> unravel(const Val<u32>& index, const Vals<u32>& inner_sizes) {
  Vals<u32> rest{index};
  Vals<u32> innermost_first;
  for (auto size = inner_sizes.rbegin(); size != inner_sizes.rend(); ++size) {
    const Val<u32> quotient = rest.back() / *size;
    innermost_first.push_back(rest.back() - quotient * *size);
    rest.push_back(quotient);
  }
  innermost_first.push_back(rest.back());
  return {innermost_first.rbegin(), innermost_first.rend()};
}

/// Declares a buffer and `name`_stride, the elements between its rows.
inline View declare_rows(Builder& k, const std::string& name, Type element,
                         const View::Amount& rows, const View::Amount& cols, View::Access access,
                         int alignment) {
  const Global<std::byte> data = k.buffer(name, element);
  return {k, data, {{rows, k.scalar<u32>(name + "_stride")}, {cols, 1}}, access, alignment};
}

/// An s32 or an s64, widened.
inline Val<s64> load_index(const Global<std::byte>& at, Type type) {
  return size_of(type) == 8 ? load(at.as<s64>()) : cast<s64>(load(at.as<s32>()));
}

// Inputs that only some variants of a kernel have.

template <class T>
std::optional<Val<T>> scalar_if(bool is_wanted, Builder& k, const char* name) {
  return is_wanted ? std::optional(k.scalar<T>(name)) : std::nullopt;
}

template <class T>
std::optional<Global<T>> buffer_if(bool is_wanted, Builder& k, const char* name) {
  return is_wanted ? std::optional(k.buffer<T>(name)) : std::nullopt;
}

inline std::optional<Global<std::byte>> buffer_if(bool is_wanted, Builder& k, const char* name,
                                                  Type element) {
  return is_wanted ? std::optional(k.buffer(name, element)) : std::nullopt;
}

}  // namespace ptxgen::kernels
