// Whatever is left of any text can be checked and printed, and valid PTX survives printing.
#include "fuzz/target.hpp"
#include "isa/legality.hpp"
#include "text/parser.hpp"
#include "text/printer.hpp"

namespace ptxgen::fuzz {

void try_input(std::string_view input) {
  text::Parsed parsed;
  try {
    parsed = text::parse_leniently(input);
  } catch (const ArgumentError&) {
    return;
  }
  const bool is_valid = isa::find_faults(parsed.module).empty() && parsed.mistakes.empty();
  const std::string printed = text::print(parsed.module);
  if (is_valid)
    require(text::parse(printed, "printed") == parsed.module, "the printed module is the same");
}

}  // namespace ptxgen::fuzz
