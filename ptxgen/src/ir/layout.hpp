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

/// The `.local` variables that a function declares or mentions.
Layout local_layout(const Module& module, const Function& function);

}  // namespace ptxgen::ir
