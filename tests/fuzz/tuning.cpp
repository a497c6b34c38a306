// A tuning file is refused, or keeps all that was read from it when an entry is added.
#include <ptxgen/error.hpp>

#include "fuzz/files.hpp"
#include "fuzz/target.hpp"
#include "tuning_file.hpp"

namespace ptxgen::fuzz {

void try_input(std::string_view input) {
  static const Scratch scratch;
  static const ops::TuningFile file = [] {
    setenv("PTXGEN_TUNING_FILE", (scratch.folder / "tuning.tsv").c_str(), 1);
    return ops::TuningFile::locate().value();
  }();
  put(file.path(), input);
  ops::TuningFile::Entries entries;
  try {
    entries = file.read();
  } catch (const Error&) {
    return;
  }
  const ops::TuningFile::Key key("device", "shapes");
  file.store(key, entries[key] = "tiling");
  require(file.read() == entries, "every entry is kept");
}

}  // namespace ptxgen::fuzz
