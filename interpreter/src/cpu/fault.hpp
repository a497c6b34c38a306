#pragma once

#include <ptxgen/validator/finding.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "cpu/code.hpp"
#include "rules/names.hpp"

namespace ptxgen::cpu {

namespace rule = validator::rule;

/// What a thread has done wrong.
struct Fault {
  struct Note {
    std::string message;
    const Step* step = nullptr;
    std::optional<Location> location{};  ///< in place of a step, for another program's line
  };

  std::string_view rule;
  std::string reason;
  std::vector<Note> notes{};
};

/// "(x,y,z)".
std::string text_of(Dim3 coordinates);

Location locate(const Module& module, const ir::Instruction& instruction);

/// Throws the KernelFault of a thread at a step.
[[noreturn]] void raise(const Fault& fault, const Module& module, const Step& step, Dim3 block,
                        Dim3 thread);

}  // namespace ptxgen::cpu
