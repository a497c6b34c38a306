#define CATCH_CONFIG_RUNNER
#include <cstdio>
#include <cstdlib>

#include "testing/catch.hpp"
#include "testing/device.hpp"

int main(int argc, char** argv) {       // NOLINT(bugprone-exception-escape)
  setenv("PTXGEN_TUNING_FILE", "", 1);  // not the user's
  setenv("PTXGEN_CACHE_DIR", "", 1);
  unsetenv("PTXGEN_DEVICE");
  try {
    ptxgen::test::device();
  } catch (const ptxgen::NoDevice& error) {
    constexpr int kSkipped = 77;  // as CTest is told
    std::printf("skipped: %s\n", error.what());
    return kSkipped;
  }
  return Catch::Session().run(argc, argv);
}
