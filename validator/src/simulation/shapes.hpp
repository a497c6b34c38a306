#pragma once

#include "simulation/inputs.hpp"

namespace ptxgen::validator {

/// The shapes that an entry may be launched with, likeliest first. A block that is given, or that
/// `.reqntid` fixes, is the only one. Otherwise the hints are `.maxntid`, the axes that the kernel
/// reads, the numbers that it compares them with, and the sizes of its arrays.
std::vector<Shape> plausible_shapes(const Facts& facts, std::optional<Dim3> block);

}  // namespace ptxgen::validator
