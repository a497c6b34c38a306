// How the stand-in tells `ptxgen emulate` what happened, in any process of the program that it
// runs: it adds one of these lines to the file that the variable names.
#pragma once

#include <string_view>

namespace ptxgen::standin {

constexpr const char* kLogVariable = "PTXGEN_STANDIN_LOG";
constexpr std::string_view kInitLine = "init";
constexpr std::string_view kFaultLine = "fault";
/// The first when a process comes to have launches that have not run, the second when it has none.
constexpr std::string_view kBehindLine = "behind";
constexpr std::string_view kCaughtUpLine = "caught up";

}  // namespace ptxgen::standin
