#pragma once

#include <unordered_set>

#include "ir/ir.hpp"

namespace ptxgen::cpu {

/// The instructions of an entry that need run only once in a launch, before any block. Each cannot
/// fault, is its register's only writer, and depends on nothing but constants, the parameters and
/// the thread's index.
std::unordered_set<const ir::Instruction*> find_invariants(const ir::Function& entry);

}  // namespace ptxgen::cpu
