// Translated code leaves the interpreter's very bits, and has its very faults.
#include "fuzz/random_kernel.hpp"
#include "fuzz/target.hpp"

namespace ptxgen::fuzz {

void try_input(std::string_view input) {
  constexpr std::size_t kMostBytes = 2048;
  const std::optional<std::string> difference = find_mistranslation(input.substr(0, kMostBytes));
  if (difference) std::fprintf(stderr, "%s\n", difference->c_str());
  require(!difference, "the translator agrees with the interpreter");
}

}  // namespace ptxgen::fuzz
