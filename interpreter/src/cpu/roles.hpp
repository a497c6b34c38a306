// The parts that registers and loads play, which show only in how their values are used.
#pragma once

#include <set>
#include <unordered_set>

#include "ir/ir.hpp"

namespace ptxgen::cpu {

/// The keys of the registers that a `wgmma` adds to, and of those that they are moved to.
std::unordered_set<u64> find_accumulators(const ir::Function& function);

/// The plain loads that fetch a first guess for an `atom.cas`. Compilers and the CUDA guide begin
/// their loops so, and a stale guess costs only a turn, so these count as atomic.
std::set<const ir::Instruction*> find_guesses(const ir::Function& function);

}  // namespace ptxgen::cpu
