#pragma once

#include "checks.hpp"

namespace ptxgen::ops {

/// The tensors that an op's hooks read, as the hooks are traced with them and as a call passes
/// them.
struct HookOperands {
  /// Throws ArgumentError for a tensor that no hook can read, or if there is no hook to read them.
  HookOperands(const Checker& check, const std::vector<Tensor>& tensors, bool has_hooks);

  /// Empty if the function is.
  template <class Hook>
  Hook trace(const typename Hook::Function& function, const Device& device) const {
    return function ? Hook(function, inputs, device.target()) : Hook();
  }

  std::vector<HookInput> inputs;
  std::vector<HookOperand> operands;
};

}  // namespace ptxgen::ops
