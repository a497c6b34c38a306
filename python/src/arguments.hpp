#pragma once

#include "operands.hpp"

namespace ptxgen::python {

/// Turns Python's values into the arguments of a launch, and keeps its arrays within reach.
class ArgumentReader {
 public:
  explicit ArgumentReader(Operands& operands) : operands_(operands) {}

  /// An array is a pointer, and None a null one. Python's numbers take the parameter's type, and
  /// NumPy's keep their own. Bytes are a struct.
  Argument read(const Entry& entry, std::size_t position, nb::handle value);

 private:
  const Tensor& keep(const std::string& name, nb::handle array);
  TensorMap read_map(const std::string& name, nb::handle map);

  Operands& operands_;
  std::vector<Tensor> tensors_;
};

}  // namespace ptxgen::python
