// Operands at which instructions go wrong.
#pragma once

#include <random>

#include "isa/vocabulary.hpp"

namespace ptxgen::test {

bool is_float_format(isa::Mod format);

/// An extreme, a neighbour of one, a tie or a random value, of a format of at most 64 bits.
u64 awkward(isa::Mod format, std::mt19937_64& engine);

/// A float so small and round that a matrix product of them is exact in any order; or any integer.
u64 exactly_summable(isa::Mod format, std::mt19937_64& engine);

}  // namespace ptxgen::test
