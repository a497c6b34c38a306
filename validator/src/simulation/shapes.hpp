#pragma once

#include "simulation/inputs.hpp"

namespace ptxgen::validator {

/// How many axes a block has, going by the highest of %tid and %ntid that is read.
u64 count_axes(const Program& program);

/// The shapes that an entry may be launched with, likeliest first. A block that is given, or that
/// `.reqntid` fixes, is the only one. Otherwise the hints are `.maxntid`, the axes that the kernel
/// reads, the strides that it gives them, and the sizes of its arrays.
std::vector<Shape> plausible_shapes(const Facts& facts, std::optional<Dim3> block);

}  // namespace ptxgen::validator
