#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cpu/code.hpp"
#include "rules/names.hpp"

namespace ptxgen::cpu {

/// The kinds of fault: the linter's, and those that only a run can show.
namespace rule {
using namespace validator::rule;
constexpr std::string_view kOutOfBounds = "out-of-bounds";
constexpr std::string_view kUseAfterFree = "use-after-free";
constexpr std::string_view kUninitializedMemory = "uninitialized-memory";
constexpr std::string_view kGlobalRace = "global-race";
constexpr std::string_view kStackOverflow = "stack-overflow";
constexpr std::string_view kStepLimit = "step-limit";
constexpr std::string_view kTrap = "trap";
constexpr std::string_view kIllegalOperation = "illegal-operation";
}  // namespace rule

/// What a thread has done wrong.
struct Fault {
  struct Note {
    std::string message;
    const Step* step = nullptr;
  };

  std::string_view rule;
  std::string reason;
  std::vector<Note> notes{};
};

/// "(x,y,z)".
std::string text_of(Dim3 coordinates);

/// Throws the KernelFault of a thread at a step.
[[noreturn]] void raise(const Fault& fault, const Module& module, const Step& step, Dim3 block,
                        Dim3 thread);

}  // namespace ptxgen::cpu
