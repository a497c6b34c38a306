// In place of libFuzzer: fuzz_TARGET FOLDER... tries each file in the folders once.
#include <span>

#include "fuzz/files.hpp"
#include "fuzz/target.hpp"

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  using namespace ptxgen::fuzz;
  for (const char* folder : std::span(argv + 1, argv + argc)) {
    require(!std::filesystem::is_empty(folder), "each folder has inputs");
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      std::fprintf(stderr, "%s\n", file.path().c_str());
      try_input(contents_of(file));
    }
  }
}
