// What each fuzz target defines. libFuzzer calls it, or else replay.cpp.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace ptxgen::fuzz {

/// Gives the product some bytes. Whatever it throws is a finding.
void try_input(std::string_view input);

/// Makes a finding of a broken promise.
inline void require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "it is not so that %s\n", promise);
  std::abort();
}

}  // namespace ptxgen::fuzz
