#pragma once

#include <set>

#include "ir/ir.hpp"

namespace ptxgen::validator {

/// The strong stores that put back what a strong load of the same address gave, changed: `x += 1`,
/// or `if (v > x) x = v`, on a volatile `x`. Each access is atomic, but the pair is not.
///
/// An address that a loop only polls is left out, since threads may be taking turns by it.
std::set<const ir::Instruction*> find_split_updates(const ir::Function& function);

}  // namespace ptxgen::validator
