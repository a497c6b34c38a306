#pragma once

#include <ptxgen/kernel.hpp>

#include "isa/semantics.hpp"

namespace ptxgen::detail {

/// An integer of a kernel that depends only on its scalar inputs, so that the host can work it out
/// for a call. It wraps where the kernel's does.
struct Formula {
  u64 constant = 0;
  std::optional<std::size_t> input{};
  std::optional<isa::Operation> operation{};
  std::vector<Formula> sources{};

  u64 operator()(const Call& call) const;
};

}  // namespace ptxgen::detail
