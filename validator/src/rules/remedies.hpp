// The rule, the words and the remedy for what the ordering model finds, which the linter and the
// sanitizer give alike.
#pragma once

#include <string>

#include "ordering/conflict.hpp"
#include "ordering/guests.hpp"
#include "ordering/mma_registers.hpp"
#include "ordering/tensor_memory.hpp"

namespace ptxgen::validator {

std::string_view rule_for(Conflict::Lack lack, Space space);
/// `earlier` is the instruction of the conflict's earlier party.
std::string remedy_for(const Conflict& conflict, Space space, const ir::Instruction& earlier);
/// The remedy for touching the source, or the destination, of asynchronous work too soon.
std::string wait_for(const ir::Instruction& work, bool is_of_destination);
/// What messages call an instruction that reads shared memory for the tensor cores.
std::string_view mma_name(const ir::Instruction& instruction);

struct HazardWords {
  std::string_view rule;
  std::string message;
  std::string note;  ///< for the hazard's other site
  std::string remedy;
};
/// `site` is the instruction's own, and `name` that of the register.
HazardWords words_for(const MmaRegisters::Hazard& hazard, u32 site, std::string_view name);
/// `own` and `other` are the instructions of the two parties. Without another, `other` is unused.
HazardWords words_for(const TensorMemory::Misuse& misuse, const ir::Instruction& own,
                      const ir::Instruction& other);

/// What the host of an untimely visit by another block may do: "have exited", or the like.
const char* peril_of(const Guests::Visit& visit);
const char* remedy_for(const Guests::Visit& visit);

}  // namespace ptxgen::validator
