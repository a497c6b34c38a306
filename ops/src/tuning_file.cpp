#include "tuning_file.hpp"

#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <fstream>
#include <memory>
#include <ptxgen/error.hpp>

#include "user_files.hpp"

namespace ptxgen::ops {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kHeading = "ptxgen-tuning ";
constexpr int kVersion = 1;
/// Far more than any tuning makes. A file that is named by mistake is not read whole.
constexpr std::uintmax_t kLargestFile = 16 << 20;

struct Close {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Close>;

/// 0 if the line is no heading.
int version_in(std::string_view line) {
  int version = 0;
  if (line.starts_with(kHeading))
    std::from_chars(line.data() + kHeading.size(), line.data() + line.size(), version);
  return version;
}

bool is_field(std::string_view text) {
  return !text.empty() &&
         std::none_of(text.begin(), text.end(), [](unsigned char c) { return c < ' '; });
}

void add_entry(TuningFile::Entries& entries, std::string_view line) {
  if (line.ends_with('\r')) line.remove_suffix(1);
  const std::size_t first = line.find('\t');
  const std::size_t last = line.rfind('\t');
  if (first == last) return;
  const std::string_view device = line.substr(0, first);
  const std::string_view shapes = line.substr(first + 1, last - first - 1);
  const std::string_view tiling = line.substr(last + 1);
  if (is_field(device) && is_field(shapes) && is_field(tiling))
    entries[TuningFile::Key(device, shapes)] = tiling;
}

}  // namespace

std::optional<TuningFile> TuningFile::locate() {
  const std::optional<fs::path> path = cache_path("PTXGEN_TUNING_FILE", "tuning.tsv");
  return path ? std::optional(TuningFile(*path)) : std::nullopt;
}

TuningFile::TuningFile(const fs::path& path) {
  // With links followed, all who share the file share its lock, and no link is replaced.
  std::error_code error;
  path_ = fs::weakly_canonical(fs::absolute(path, error), error);
  if (error) path_ = path;
}

void TuningFile::fail(std::string_view reason) const {
  throw Error(fmt::format("the tuning file {} {}", path_.string(), reason));
}

void TuningFile::fail_to(std::string_view action) const {
  fail(fmt::format("cannot be {}: {}", action, std::generic_category().message(errno)));
}

TuningFile::Entries TuningFile::read() const {
  std::error_code error;
  if (!fs::exists(path_, error)) return {};
  if (!fs::is_regular_file(path_, error)) fail("is not a regular file");
  if (fs::file_size(path_, error) > kLargestFile) fail("is too large to be one");
  std::ifstream file(path_);
  if (!file) fail_to("read");

  Entries entries;
  std::string line;
  if (std::getline(file, line) && version_in(line) != kVersion) {
    const std::string fault =
        version_in(line) > kVersion
            ? fmt::format("has version {}, which is newer than {}", version_in(line), kVersion)
            : fmt::format("does not begin with '{}{}'", kHeading, kVersion);
    fail(fault + "; remove it, or name another in PTXGEN_TUNING_FILE");
  }
  while (std::getline(file, line)) add_entry(entries, line);
  if (file.bad()) fail_to("read");
  return entries;
}

void TuningFile::prepare() const {
  read();
  std::error_code error;
  fs::create_directories(path_.parent_path(), error);
  if (error) fail("cannot be written: " + error.message());
  if (access(path_.parent_path().c_str(), W_OK) != 0) fail_to("written");
}

void TuningFile::store(const Key& key, const std::string& tiling) const {
  if (!is_field(key.first) || !is_field(key.second) || !is_field(tiling))
    throw ArgumentError("a tuning entry cannot have an empty field, or a control character");
  prepare();
  // The file itself is replaced, so the lock is on another, which stays.
  const File lock(std::fopen((path_.string() + ".lock").c_str(), "ae"));
  if (!lock) fail_to("locked");
  while (flock(fileno(lock.get()), LOCK_EX) != 0) {
    if (errno != EINTR) fail_to("locked");
  }

  Entries entries = read();
  entries[key] = tiling;
  std::string text = fmt::format("{}{}\n", kHeading, kVersion);
  for (const auto& [each, name] : entries)
    text += fmt::format("{}\t{}\t{}\n", each.first, each.second, name);

  if (const std::error_code error = replace_file(path_, text))
    fail("cannot be written: " + error.message());
}

}  // namespace ptxgen::ops
