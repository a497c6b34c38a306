// Any file is refused, or read as an array that has as many bytes as its shape says.
#include "support/npy.hpp"

#include "fuzz/files.hpp"
#include "fuzz/target.hpp"

namespace ptxgen::fuzz {

void try_input(std::string_view input) {
  static const Scratch scratch;
  const std::filesystem::path path = scratch.folder / "in.npy";
  put(path, input);
  try {
    const tools::Array array = tools::read_npy(path);
    const std::size_t count = tools::count_of(array.shape);
    require(array.data.size() == count * array.element.bytes, "the array has all of its bytes");
    if (array.element.is_real()) require(array.values().size() == count, "each element converts");
  } catch (const tools::FileError& refusal) {
    require(std::string_view(refusal.what()).starts_with(path.string()),
            "a refusal names the file");
  }
}

}  // namespace ptxgen::fuzz
