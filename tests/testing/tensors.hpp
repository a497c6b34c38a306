// Tensors to and from float64, on the host, so that no kernel checks another.
#pragma once

#include <cmath>
#include <ptxgen/ops.hpp>

#include "support/array.hpp"
#include "support/reference.hpp"
#include "testing/catch.hpp"
#include "testing/device.hpp"

namespace ptxgen::test {

using Doubles = std::vector<double>;

template <class Visit>
auto with_element(Type type, const Visit& visit) {
  return type == Type::F16 ? visit(f16{}) : type == Type::BF16 ? visit(bf16{}) : visit(f32{});
}

inline Tensor tensor_of(const Doubles& values, const Shape& shape, Type type = Type::F32,
                        const Device& on = device()) {
  return with_element(type, [&]<class T>(T) {
    return Tensor::from(on, std::vector<T>(values.begin(), values.end()), shape);
  });
}

inline Doubles values_of(const Tensor& tensor) {
  return with_element(tensor.type(), [&]<class T>(T) {
    Doubles values;
    for (const T value : tensor.read<T>()) values.push_back(static_cast<f32>(value));
    return values;
  });
}

/// Normally distributed, and different at every call.
inline Tensor random(const Shape& shape, Type type = Type::F32, const Device& on = device()) {
  static u64 seed = 0;
  return tensor_of(tools::Array::random(type, shape, ++seed).values(), shape, type, on);
}

inline Tensor nans(const Shape& shape, Type type = Type::F32, const Device& on = device()) {
  return tensor_of(Doubles(tools::count_of(shape), NAN), shape, type, on);
}

/// The error as a multiple of what the tensor's type allows.
inline double excess(const Tensor& got, const Doubles& wanted) {
  return tools::reference::relative_error(values_of(got), wanted) /
         tools::reference::tolerance(got.type());
}

}  // namespace ptxgen::test
