// Any text can be linted, and its findings written in each format.
#include <algorithm>
#include <ptxgen/validator.hpp>

#include "fuzz/target.hpp"

namespace ptxgen::fuzz {

void try_input(std::string_view input) {
  // A search among shapes takes the same code many times, so few inputs get one.
  ValidateOptions options;
  if (input.size() % 8 != 0) options.blocks[""] = {input.size() % 2 != 0 ? 64U : 33U};
  if (input.size() % 3 == 0) options.shared_bytes = 4096;
  Report report;
  try {
    report = validate(input, "fuzz.ptx", options);
  } catch (const ArgumentError&) {
    return;
  }
  const std::vector<Finding>& findings = report.findings();
  const std::string annotations = to_github(findings);
  require(std::count(annotations.begin(), annotations.end(), '\n') == std::ssize(findings),
          "each annotation is one line");
  const std::string all = annotations + to_text(findings) + to_json(findings) + to_sarif(findings);
  require(std::none_of(all.begin(), all.end(), [](u8 c) { return c < ' ' && c != '\n'; }),
          "no report has a control character");
}

}  // namespace ptxgen::fuzz
