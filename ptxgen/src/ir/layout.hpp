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

/// A function, then each one with a body that it may call, however indirectly. One whose address
/// it can get counts as called.
std::vector<const Function*> reachable_functions(const Module& module, const Function& root);

/// The variables of `space` that a function declares or mentions, less dynamic shared memory.
/// Shared memory is the block's and not a call's, so it includes that of reachable_functions().
Layout frame_layout(const Module& module, const Function& function, Space space);

}  // namespace ptxgen::ir
