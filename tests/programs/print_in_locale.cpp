// print_in_locale FILE: a host program that takes its locale from the environment, as those with a
// user interface do. It lints and prints a module, and runs its entry on one thread of the CPU.
#include <clocale>
#include <cstdio>
#include <locale>
#include <ptxgen/runtime.hpp>

#include "support/files.hpp"

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  using namespace ptxgen;
  if (argc != 2 || std::setlocale(LC_ALL, "") == nullptr) return 2;
  std::locale::global(std::locale(""));

  const Module module = Module::parse(tools::read_file(argv[1], 1 << 20));
  const Report report = validate(module);
  for (const std::string& text :
       {module.print(), to_text(report.findings()), to_json(report.findings())})
    std::fputs(text.c_str(), stdout);
  Device::open("cpu", {.checks = Checks::None}).load(module).run(Launch{});
  std::fprintf(stderr, "%.1f", 0.5);
}
