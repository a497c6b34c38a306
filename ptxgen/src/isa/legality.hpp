// What the instruction table and a module's declarations can tell about whether it is valid PTX.
#pragma once

#include <string>
#include <vector>

#include "ir/ir.hpp"

namespace ptxgen::isa {

struct Fault {
  enum class Kind : std::uint8_t {
    InvalidOperand,      ///< of the wrong type, shape or number
    InvalidInstruction,  ///< modifiers that do not go together, or a misspelling
    Unavailable,         ///< the module's `.target` or `.version` lacks it
    InvalidDeclaration,  ///< a header, directive or declaration; or a call that defies one
    SharedLimit,         ///< more static shared memory than the target allows
    Unknown,             ///< an instruction that the table lacks, and which may well be valid
  };

  Kind kind = Kind::Unknown;
  ir::Origin origin{};
  std::string message{};
  std::string suggestion{};  ///< a remedy, as a phrase such as "did you mean 'add'?"; or empty
  const ir::Function* function = nullptr;  ///< where it is, if in one
};

/// The rest of a function that has this many is not checked.
constexpr std::size_t kMaxInvalidInstructions = 1000;

/// The faults of a module, in the order of its lines, with at most one for each instruction.
/// Every kind but Unknown is one for which the assembler refuses the module.
std::vector<Fault> find_faults(const ir::Module& module);

}  // namespace ptxgen::isa
