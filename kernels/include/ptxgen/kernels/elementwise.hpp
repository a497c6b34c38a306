// One fused, vectorised kernel from a function of one element of each of several arrays.
#pragma once

#include <functional>
#include <ptxgen/dsl.hpp>
#include <ptxgen/kernels/activation.hpp>
#include <vector>

namespace ptxgen::kernels {

/// An array of the call's shape. Its strides count elements, and a stride of 0 broadcasts.
struct MapOperand {
  DeviceSpan data{};
  Type type = Type::F32;  ///< F32, F16 or BF16; for copy() and map_values(), also F64 or an integer
  std::vector<s64> strides{};
};

struct MapCall {
  std::vector<s64> shape{};
  std::vector<MapOperand> inputs{};
  MapOperand output{};  ///< may be the very same elements as an input
};

/// What is fixed when the kernel is generated. Get one from fit(): its members may change in any
/// release.
struct MapSpec {
  struct Operand {
    Type type = Type::F32;
    bool is_constant_along_rows = false;

    auto operator<=>(const Operand&) const = default;
  };

  std::vector<Operand> operands{};  ///< the inputs, then the output
  int outer_axes = 0;               ///< that remain once those which can be are joined
  /// The elements of one access. Only with 1 can a row be anything but contiguous or constant.
  int width = 1;

  auto operator<=>(const MapSpec&) const = default;
};

/// Takes one element of each input, widened to f32.
using MapFunction = std::function<Val<f32>(const Vals<f32>&)>;

/// The same for any numbers. Integers and f64 come as they are.
using UntypedMapFunction = std::function<detail::Value(const std::vector<detail::Value>&)>;

UntypedMapFunction untyped(MapFunction function);

MapSpec fit(const MapCall& call);

/// Generates the kernel, with `name` as its entry. Throws ArgumentError.
Kernel map(const MapSpec& spec, const MapFunction& function, Target target,
           std::string_view name = "map");
Kernel map_values(const MapSpec& spec, const UntypedMapFunction& function, Target target,
                  std::string_view name = "map");

/// The kernel `bias_activation`: activation(x + bias), for a call whose inputs are those two.
Kernel bias_activation(const MapSpec& spec, Activation activation, Target target);

/// The kernel `copy`, for a call with one input, which it converts as cast() does.
Kernel copy(const MapSpec& spec, Target target);

Arguments arguments(const MapSpec& spec, const MapCall& call);

}  // namespace ptxgen::kernels
