// table_samples FOLDER: writes every instruction that the table allows, in modules of the lowest
// version and target that the table gives it. test_table.py has ptxas assemble them.
#include <fmt/format.h>

#include <fstream>
#include <map>

#include "testing/samples.hpp"

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  using namespace ptxgen;
  if (argc != 2) return 2;
  std::map<std::pair<Version, int>, std::string> bodies;
  for (const isa::Form& form : isa::all_forms()) {
    for (const isa::Modifiers& modifiers : test::all_modifiers(form)) {
      const std::optional<test::Sample> sample = test::sample_of(form, modifiers);
      // The stores among these need a call to be legal.
      if (!sample || (form.op == isa::Op::St && modifiers.has(isa::Mod::Param))) continue;
      const int sm = std::max(sample->needs.sm, 75);
      bodies[{std::max(sample->needs.ptx, Target{sm}.first_version()), sm}] += sample->text;
    }
  }
  for (const auto& [floor, body] : bodies) {
    std::ofstream(fmt::format("{}/{}_sm_{}.ptx", argv[1], floor.first.text(), floor.second))
        << test::module_around(body, floor.first, floor.second);
  }
}
