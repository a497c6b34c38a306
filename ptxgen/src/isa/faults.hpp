// The parts of find_faults(), and what they share.
#pragma once

#include "isa/legality.hpp"

namespace ptxgen::isa {

/// The last version that the table has been held against. A later one may allow more.
constexpr Version kNewestKnownVersion{9, 0};

/// The manual's "Operand Type Information", with "Operand Size Exceeding Instruction-Type Size".
bool register_fits(Type have, Type want, bool may_be_wider = false);

/// The first operand whose shape a row does not take, or the number of them if it takes all.
std::size_t first_misfit(const Form& form, const Modifiers& modifiers,
                         std::span<const ir::Operand> operands, const ir::Function& function);

/// Why an instruction is opaque: a misspelling, modifiers or operands that fit no row, or Unknown.
Fault diagnose(const ir::Instruction& opaque, const ir::Function& function,
               const ir::Module& module);

/// Adds the faults of the header, and of every declaration and directive.
void find_declaration_faults(const ir::Module& module, std::vector<Fault>& faults);

/// What is wrong with the callee, the arguments or the results of a call, if anything is.
std::optional<Fault> find_call_fault(const ir::Instruction& call, const ir::Function& caller,
                                     const ir::Module& module);

}  // namespace ptxgen::isa
