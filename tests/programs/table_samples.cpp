// table_samples FOLDER LIMIT: writes about LIMIT instructions from each row of the table, in
// modules of the lowest version and target that the table gives them. The tests have ptxas assemble
// them.
#include <fmt/format.h>

#include <fstream>
#include <map>

#include "testing/samples.hpp"

namespace {

using namespace ptxgen;

Target lowest_target(const isa::Needs& needs) {
  return {std::max(needs.sm, 30),
          needs.is_specific() ? Target::Reach::Exact : Target::Reach::Forward};
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  if (argc != 3) return 2;
  std::map<std::pair<Version, std::string>, std::string> bodies;
  for (const isa::Form& form : isa::all_forms()) {
    for (const isa::Modifiers& modifiers : test::some_modifiers(form, std::stoul(argv[2]))) {
      const std::optional<test::Sample> sample = test::sample_of(form, modifiers);
      // These need a call, or a module of 32-bit addresses, to be legal.
      if (!sample || (form.op == isa::Op::St && modifiers.space() == Space::Param) ||
          (form.op == isa::Op::Cvta && modifiers.has(isa::Mod::U32)))
        continue;
      const Target target = lowest_target(sample->needs);
      const Version version = std::max(sample->needs.version_on(target), target.first_version());
      if (!sample->needs.find_lack(version, target))
        bodies[{version, target.name()}] += sample->text;
    }
  }
  for (const auto& [floor, body] : bodies) {
    std::ofstream(fmt::format("{}/{}_{}.ptx", argv[1], floor.first.text(), floor.second))
        << test::module_around(body, floor.first, Target::parse(floor.second));
  }
}
