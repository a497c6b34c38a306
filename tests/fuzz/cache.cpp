// Whatever is in an entry's file is a miss, or else just what storing its value would write.
#include "disk_cache.hpp"
#include "fuzz/files.hpp"
#include "fuzz/target.hpp"

namespace ptxgen::fuzz {
namespace {

constexpr std::string_view kKey = "key";

struct Cache : Scratch {
  Cache() {
    setenv("PTXGEN_CACHE_DIR", folder.c_str(), 1);
    unsetenv("PTXGEN_CACHE_BYTES");
    cache = DiskCache::open();
    cache.value().store(kKey, "");
    entry = *std::filesystem::directory_iterator(folder);
  }

  std::optional<DiskCache> cache;
  std::filesystem::path entry;
};

}  // namespace

void try_input(std::string_view input) {
  static const Cache disk;
  put(disk.entry, input);
  const std::optional<std::string> value = disk.cache->find(kKey);
  if (!value) return;
  disk.cache->store(kKey, *value);
  require(contents_of(disk.entry) == input, "only a whole entry is found");
}

}  // namespace ptxgen::fuzz
