#pragma once

#include <ptxgen/argument.hpp>
#include <string>

namespace ptxgen {

/// An argument as an error message names it: "a buffer of f16", "the s32 -1".
std::string describe(const Argument& argument);

/// "128" or "16,16": the axes up to the last that is not 1.
std::string describe(Dim3 extent);

}  // namespace ptxgen
