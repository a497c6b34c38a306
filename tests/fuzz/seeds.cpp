// fuzz_seeds FOLDER CASES: writes a folder of seeds for each kind of input, and a dictionary of
// PTX.
#include <fmt/format.h>

#include <ptxgen/validator/rules.hpp>
#include <random>

#include "fuzz/files.hpp"
#include "fuzz/instructions.hpp"
#include "isa/vocabulary.hpp"
#include "ptxgen/grammar.hpp"
#include "user_files.hpp"

namespace ptxgen::fuzz {
namespace {

namespace fs = std::filesystem;
using Seeds = std::vector<std::string>;

Seeds ptx_seeds(const fs::path& cases) {
  Seeds seeds{std::string(test::kGrammar)};
  for (const fs::directory_entry& file : fs::directory_iterator(cases)) {
    if (file.path().extension() == ".ptx") seeds.push_back(contents_of(file));
  }
  for (const Rule& rule : all_rules()) seeds.insert(seeds.end(), {rule.faulty, rule.corrected});
  for (const std::vector<std::string>& row : instructions_by_row(1))
    seeds.push_back(module_around(row.front()));
  return seeds;
}

/// Any bytes stand for a kernel.
Seeds choice_seeds() {
  std::minstd_rand random(1);
  Seeds seeds;
  for (std::size_t size = 20; size <= 800; size += 20) {
    for (char& byte : seeds.emplace_back(size, '\0')) byte = static_cast<char>(random() >> 8);
  }
  return seeds;
}

Seeds npy_seeds() {
  Seeds seeds;
  for (const char* element : {"<f4", ">f8", "<f2", "|b1", ">i2", "<u8", ">c8", ">U2", "<M8[ns]"}) {
    for (const char* layout : {"False, 'shape': ()", "True, 'shape': (2, 3L)"}) {
      const std::string header =
          fmt::format("{{'descr': '{}', 'fortran_order': {}, }}\n", element, layout);
      const std::string version{1, 0, static_cast<char>(header.size()), 0};
      seeds.push_back(fmt::format("\x93NUMPY{}{}{:x<48}", version, header, ""));
    }
  }
  return seeds;
}

std::string dictionary() {
  std::string words;
  const auto add = [&](std::string_view before, std::string_view word) {
    words += fmt::format("\"{}{}\"\n", before, word);
  };
  for (int i = 0; i < static_cast<int>(isa::Op::Unknown); ++i)
    add("", name_of(static_cast<isa::Op>(i)));
  for (int i = 0; i < static_cast<int>(isa::Mod::None); ++i)
    add(".", name_of(static_cast<isa::Mod>(i)));
  for (int i = 0; i <= static_cast<int>(isa::Special::CurrentGraphExec); ++i)
    add("", info_of(static_cast<isa::Special>(i)).name);
  return words;
}

void write(const fs::path& folder, const Seeds& seeds) {
  fs::remove_all(folder);
  fs::create_directories(folder);
  for (const std::string& seed : seeds)
    put(folder / fmt::format("{:016x}", fingerprint(seed)), seed);
}

}  // namespace
}  // namespace ptxgen::fuzz

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  using namespace ptxgen::fuzz;
  if (argc != 3) return 2;
  const fs::path folder = argv[1];
  write(folder / "ptx", ptx_seeds(argv[2]));
  write(folder / "choices", choice_seeds());
  write(folder / "npy", npy_seeds());
  write(folder / "cache",
        {fmt::format("ptxgen-kernel 1 3 5 {:016x}\nkeyvalue", ptxgen::fingerprint("value"))});
  write(folder / "tuning", {"ptxgen-tuning 1\ncpu\tgemm f16 m=8\t64x64x32\r\nnot an entry\n"});
  put(folder / "ptx.dict", dictionary());
}
