#pragma once

#include <ptxgen/argument.hpp>

namespace ptxgen {

/// The map with its strides filled in. Throws ArgumentError if it breaks a limit of the hardware,
/// and ShapeError if it reaches past its buffer.
TensorMap checked(TensorMap map);

}  // namespace ptxgen
