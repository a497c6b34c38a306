// GGUF's block types, a weight at a time. Nothing here shares code with the kernels' formats.
#pragma once

#include <string_view>

#include "support/array.hpp"

namespace ptxgen::tools::reference {

/// The weights of whole blocks, in order. The name is in lower case.
std::vector<double> dequantise(std::string_view format, std::span<const u8> blocks);

/// Blocks of random bits, but for scales that keep the weights to about that size.
std::vector<u8> random_blocks(std::string_view format, std::size_t weights, double size, u64 seed);

}  // namespace ptxgen::tools::reference
