// Instructions made from the rows of the instruction table.
#pragma once

#include <string>
#include <vector>

#include "isa/table.hpp"

namespace ptxgen::test {

/// Every way to fill a form's slots.
std::vector<isa::Modifiers> all_modifiers(const isa::Form& form);
/// A fixed choice of about `limit` of those, with each modifier in it at least once.
std::vector<isa::Modifiers> some_modifiers(const isa::Form& form, std::size_t limit);

/// An instruction as text, whose nth operand is made of the registers `%<type><8n>` and on.
struct Sample {
  std::string text;
  std::vector<Type> operand_types;
  isa::Needs needs;
};

/// Nothing if the modifiers, though each fits, cannot go together; or for a call.
std::optional<Sample> sample_of(const isa::Form& form, const isa::Modifiers& modifiers);

/// The name of the register in an operand.
std::string register_name(Type type, std::size_t operand, std::size_t element = 0);

/// A module around a body that may use any such register, the parameter `data` and the label `end`.
std::string module_around(const std::string& body, Version version, int sm);
std::string module_around(const std::string& body, Version version, Target target);

}  // namespace ptxgen::test
