#include "disk_cache.hpp"

#include <sys/resource.h>
#include <sys/stat.h>

#include <ptxgen/error.hpp>

#include "runtime/scratch.hpp"
#include "testing/catch.hpp"

namespace ptxgen::test {
namespace {

namespace fs = std::filesystem;

DiskCache cache() { return DiskCache::open().value(); }

TEST_CASE_METHOD(ScratchCache, "an entry comes back for its key alone, and is private", "[cache]") {
  const std::string value("any\0\nbytes", 10);
  CHECK_FALSE(cache().find("key"));
  cache().store("key", value);
  CHECK(cache().find("key") == value);
  CHECK_FALSE(cache().find("ke"));
  REQUIRE(files().size() == 1);
  CHECK(contents_of(files()[0]).starts_with("ptxgen-kernel 1 3 10 "));
  CHECK(fs::status(path()).permissions() == fs::perms::owner_all);
  CHECK(fs::status(files()[0]).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
}

TEST_CASE_METHOD(ScratchCache, "any damage to an entry makes it a miss", "[cache]") {
  cache().store("the key", "the value");
  const fs::path file = files().at(0);
  const std::string whole = contents_of(file);
  const auto is_found_as = [&](const std::string& bytes) {
    std::ofstream(file, std::ios::binary) << bytes;
    return cache().find("the key").has_value();
  };
  for (std::size_t at = 0; at < whole.size(); ++at) {
    CAPTURE(at);
    std::string flipped = whole;
    flipped[at] ^= 1;
    CHECK_FALSE(is_found_as(flipped));
    CHECK_FALSE(is_found_as(whole.substr(0, at)));
  }
  CHECK_FALSE(is_found_as(whole + "x"));
  CHECK(is_found_as(whole));

  fs::remove(file);
  REQUIRE(mkfifo(file.c_str(), S_IRWXU) == 0);
  CHECK_FALSE(cache().find("the key"));
  cache().store("the key", "anew");
  CHECK(cache().find("the key") == "anew");
}

TEST_CASE_METHOD(ScratchCache, "what others can write is not trusted", "[cache]") {
  cache().store("key", "value");
  fs::permissions(files().at(0), fs::perms::group_write, fs::perm_options::add);
  CHECK_FALSE(cache().find("key"));
  fs::permissions(path(), fs::perms::others_write, fs::perm_options::add);
  CHECK_FALSE(DiskCache::open());
}

TEST_CASE_METHOD(ScratchCache, "the entries used longest ago make room", "[cache]") {
  const ScopedVariable most("PTXGEN_CACHE_BYTES", "3500");
  const std::string value(1000, 'v');
  for (const char* key : {"a", "b", "c"}) {
    cache().store(key, value);
    for (const fs::path& file : files())
      fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(1));
  }
  std::ofstream(path() / "notes.txt") << value << value << value << value;
  CHECK(cache().find("a"));
  cache().store("d", value);
  cache().store("too large", std::string(3500, 'v'));
  for (const char* key : {"a", "c", "d"}) CHECK(cache().find(key));
  CHECK(files().size() == 4);
  CHECK(fs::exists(path() / "notes.txt"));
}

TEST_CASE_METHOD(ScratchCache, "a cache that cannot be written keeps nothing", "[cache]") {
  CHECK(Child([this] {
          const rlimit small{100, 100};
          setrlimit(RLIMIT_FSIZE, &small);
          cache().store("key", std::string(1000, 'v'));
          return files().empty();
        }).succeeded());
  const DiskCache opened = cache();
  fs::remove(path());
  opened.store("key", "value");
  CHECK_FALSE(opened.find("key"));
  std::ofstream(path()) << "a file in the folder's place";
  CHECK_FALSE(DiskCache::open());
}

TEST_CASE_METHOD(ScratchCache, "processes that share a cache see only whole entries", "[cache]") {
  const ScopedVariable most("PTXGEN_CACHE_BYTES", "200000");
  const auto value_of = [](int key) { return std::string(50000, static_cast<char>('a' + key)); };
  const auto churn = [&] {
    for (int turn = 0; turn < 30; ++turn) {
      const int key = turn % 5;
      cache().store(std::to_string(key), value_of(key));
      if (cache().find("2").value_or(value_of(2)) != value_of(2)) return false;
    }
    return true;
  };
  for (const Child& child : {Child(churn), Child(churn), Child(churn)}) CHECK(child.succeeded());
  CHECK(files().size() <= 3);
  cache().store("2", value_of(2));
  CHECK(cache().find("2") == value_of(2));
}

TEST_CASE("the environment places the cache, or turns it off", "[cache]") {
  CHECK_FALSE(DiskCache::open());
  const ScratchCache scratch;
  {
    const ScopedVariable most("PTXGEN_CACHE_BYTES", "0");
    CHECK_FALSE(DiskCache::open());
  }
  {
    const ScopedVariable most("PTXGEN_CACHE_BYTES", GENERATE("1G", "-1"));
    CHECK_FAILS(ArgumentError, "PTXGEN_CACHE_BYTES must be a count of bytes", DiskCache::open());
  }
  const ScopedVariable home("XDG_CACHE_HOME", scratch.path());
  unsetenv("PTXGEN_CACHE_DIR");
  CHECK(DiskCache::open());
  CHECK(fs::is_directory(scratch.path() / "ptxgen/kernels"));
}

}  // namespace
}  // namespace ptxgen::test
