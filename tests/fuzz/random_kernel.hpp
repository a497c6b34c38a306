// Kernels made from any bytes, to hold the translator to the interpreter. They race, diverge and
// fault, and compute with NaNs.
#pragma once

#include <optional>
#include <string>

namespace ptxgen::fuzz {

/// Launches the kernel that some bytes stand for a few times, translated and interpreted. If memory
/// or a fault's text ever differs, it says how, with the PTX.
std::optional<std::string> find_mistranslation(std::string_view bytes);

}  // namespace ptxgen::fuzz
