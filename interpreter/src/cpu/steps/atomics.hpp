#pragma once

#include "cpu/code.hpp"

namespace ptxgen::cpu {

/// Combines elements into memory by the operation of a `red`, each one atomically.
void reduce_into(std::byte* to, const std::byte* from, std::size_t bytes,
                 const isa::Operation& operation, Space space);

}  // namespace ptxgen::cpu
