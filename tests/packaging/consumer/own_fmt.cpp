#include <fmt/format.h>

#include <ptxgen/target.hpp>

int main() { fmt::print("{:.1f} {}\n", 0.5, ptxgen::Target{80}.name()); }
