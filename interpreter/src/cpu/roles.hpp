// The parts that registers and loads play, which show only in how their values are used.
#pragma once

#include <map>
#include <set>
#include <unordered_set>

#include "cpu/code.hpp"

namespace ptxgen::cpu {

/// The keys of the registers that a `wgmma` adds to, and of those that they are moved to.
std::unordered_set<u64> find_accumulators(const ir::Function& function);

/// Adds to the code's tables what a function does with the registers of `wgmma`, and returns each
/// such instruction's index among the uses.
std::map<const ir::Instruction*, u32> add_mma_uses(const ir::Function& function, Code& code);

/// The plain loads that fetch a first guess for an `atom.cas`. Compilers and the CUDA guide begin
/// their loops so, and a stale guess costs only a turn, so these count as atomic.
std::set<const ir::Instruction*> find_guesses(const ir::Function& function);

}  // namespace ptxgen::cpu
