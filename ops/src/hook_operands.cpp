#include "hook_operands.hpp"

#include <fmt/format.h>

namespace ptxgen::ops {

HookOperands::HookOperands(const Checker& check, const std::vector<Tensor>& tensors,
                           bool has_hooks) {
  if (!tensors.empty() && !has_hooks)
    throw ArgumentError(fmt::format("{}: there are inputs, but no hook to read them", check.op()));
  for (const Tensor& tensor : tensors) {
    const std::string name = fmt::format("inputs[{}]", inputs.size());
    check.same_device(name, tensor);
    // Bools come as untyped bytes.
    const Type type = tensor.type() == Type::B8 ? Type::U8 : tensor.type();
    if (!is_integer(type) && type != Type::F64 && !is_fp8(type)) check.any_float(name, tensor);
    if (tensor.rank() > View::kMostAxes)
      check.mismatch(name, tensor, fmt::format("a hook reads up to {} axes", View::kMostAxes));
    DeviceSpan data = tensor.span();
    data.element = type;
    inputs.push_back({type, tensor.rank()});
    operands.push_back({data, type, tensor.shape(), tensor.strides()});
  }
}

}  // namespace ptxgen::ops
