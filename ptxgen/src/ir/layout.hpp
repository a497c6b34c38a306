// Where variables lie in memory.
#pragma once

#include <unordered_map>

#include "ir/ir.hpp"

namespace ptxgen::ir {

/// The variables of one state space, placed one after another at their alignments.
struct Layout {
  std::unordered_map<const Variable*, u64> offsets;
  u64 bytes = 0;

  void place(const Variable& variable);
};

/// An entry's parameter block.
Layout parameter_layout(const Function& entry);

/// The variables of `space` that a function declares or mentions, less dynamic shared memory.
Layout frame_layout(const Module& module, const Function& function, Space space);

}  // namespace ptxgen::ir
