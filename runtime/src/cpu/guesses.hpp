#pragma once

#include <set>

#include "ir/ir.hpp"

namespace ptxgen::cpu {

/// The plain loads that fetch a first guess for an `atom.cas`. Compilers and the CUDA guide begin
/// their loops so, and a stale guess costs only a turn, so these count as atomic.
std::set<const ir::Instruction*> find_guesses(const ir::Function& function);

}  // namespace ptxgen::cpu
