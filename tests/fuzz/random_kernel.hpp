// Kernels made from any bytes, to hold the translator to the interpreter. They race, diverge and
// fault, and compute with NaNs.
#pragma once

#include <optional>
#include <string>

namespace ptxgen::fuzz {

/// Sets PTXGEN_TRANSLATE for the modules that are loaded while it lasts.
class Translating {
 public:
  explicit Translating(const char* when);
  ~Translating();
  Translating(const Translating&) = delete;
  Translating& operator=(const Translating&) = delete;

 private:
  std::string previous_;
};

/// Launches the kernel that some bytes stand for a few times, translated and interpreted. If memory
/// or a fault's text ever differs, it says how, with the PTX.
std::optional<std::string> find_mistranslation(std::string_view bytes);

}  // namespace ptxgen::fuzz
