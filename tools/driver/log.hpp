// How the stand-in tells `ptxgen emulate` what happened, in any process of the program that it
// runs: it adds one of these lines to the file that the variable names.
#pragma once

#include <string_view>

namespace ptxgen::standin {

constexpr const char* kLogVariable = "PTXGEN_STANDIN_LOG";
constexpr std::string_view kInitLine = "init";
constexpr std::string_view kFaultLine = "fault";

}  // namespace ptxgen::standin
