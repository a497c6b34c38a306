// reprint FILE.ptx: prints a module in the printer's layout, and fails unless that parses back to
// the same module and the same text.
#include <fmt/format.h>

#include <ptxgen/module.hpp>

#include "support/files.hpp"

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  using namespace ptxgen;
  if (argc != 2) return 2;
  const Module first = Module::parse(tools::read_file(argv[1], std::size_t{1} << 30), argv[1]);
  const Module second = Module::parse(first.print());
  fmt::print("{}", second.text());
  return first == second && second.print() == second.text() ? 0 : 1;
}
