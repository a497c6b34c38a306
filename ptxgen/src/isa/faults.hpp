// The parts of find_faults(), and what they share.
#pragma once

#include "isa/legality.hpp"
#include "isa/table.hpp"

namespace ptxgen::isa {

/// The last version that the table has been held against. A later one may allow more.
constexpr Version kNewestKnownVersion{9, 0};

/// The manual's "Operand Type Information", with "Operand Size Exceeding Instruction-Type Size".
bool register_fits(Type have, Type want, bool may_be_wider = false);

/// Whether this is a vector load or store of the size that came with sm_100.
bool is_32_byte_access(Op op, const Modifiers& modifiers);

/// The first operand whose shape a row does not take, or the number of them if it takes all.
std::size_t first_misfit(const Form& form, const Modifiers& modifiers,
                         std::span<const ir::Operand> operands, const ir::Function& function);

/// As find_operand_fault(), but silent on what ptxas tolerates.
std::optional<std::string> find_refused_operand(const ir::Instruction& instruction,
                                                const ir::Function& function);
/// Whether ptxas takes an operand even if it breaks its rule.
bool is_tolerated(const ir::Instruction& instruction, std::size_t index,
                  const ir::Function& function);

/// If ptxas takes known words that fit no row, the first target for which it does.
std::optional<int> first_target_outside_table(const Mnemonic& words);
/// The same of an opcode, or of a modifier, that the table does not name.
std::optional<int> first_target_of_opcode(std::string_view word);
std::optional<int> first_target_of_modifier(std::string_view word);
/// Those opcodes.
std::vector<std::string_view> opcodes_outside_table();

std::vector<std::string_view> split(std::string_view text, char separator);

/// Why an instruction is opaque: a misspelling, modifiers or operands that fit no row, or Unknown.
Fault diagnose(const ir::Instruction& opaque, const ir::Function& function,
               const ir::Module& module);

/// Adds the faults of the header, and of every declaration and directive.
void find_declaration_faults(const ir::Module& module, std::vector<Fault>& faults);

/// What is wrong with the callee, the arguments or the results of a call, if anything is.
std::optional<Fault> find_call_fault(const ir::Instruction& call, const ir::Function& caller,
                                     const ir::Module& module);

}  // namespace ptxgen::isa
