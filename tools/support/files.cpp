#include "support/files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <random>

#include "support/descriptor.hpp"

namespace ptxgen::tools {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(const fs::path& path, std::string_view action, int code = errno) {
  throw FileError(path, fmt::format("cannot {}: {}", action, std::strerror(code)));
}

/// Follows symbolic links, also to a file that does not exist yet.
fs::path resolve(fs::path path) {
  std::error_code ignored;
  for (int links = 0; links < 40 && fs::is_symlink(path, ignored); ++links)
    path = path.parent_path() / fs::read_symlink(path, ignored);
  return path;
}

fs::path folder_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

/// The temporary files that exist, which a signal that ends the process removes first.
class Litter {
 public:
  /// The name must last until it is forgotten.
  static void add(const char* name) {
    for (const int signal : {SIGHUP, SIGINT, SIGTERM}) {
      struct sigaction current {};
      if (sigaction(signal, nullptr, &current) == 0 && current.sa_handler == SIG_DFL)
        std::signal(signal, remove_all);
    }
    replace(nullptr, name);
  }
  static void forget(const char* name) { replace(name, nullptr); }

 private:
  static void replace(const char* old, const char* fresh) {
    const auto found = std::find(names_.begin(), names_.end(), old);
    if (found != names_.end()) *found = fresh;
  }

  static void remove_all(int signal) {
    for (const char* name : names_) {
      if (name != nullptr) unlink(name);
    }
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }

  static inline std::array<std::atomic<const char*>, 256> names_{};
};

}  // namespace

FileError::FileError(const fs::path& path, std::string_view reason)
    : Error(fmt::format("{}: {}", path.string(), reason)) {}

std::string read_file(const fs::path& path, std::size_t limit) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (file.get() < 0 || fstat(file.get(), &status) != 0) fail(path, "read");
  std::string contents;
  std::size_t filled = 0;
  // One byte more than expected shows the end without another allocation.
  for (auto expected = static_cast<std::size_t>(status.st_size);; expected = 2 * filled + 4096) {
    if (std::max(filled, static_cast<std::size_t>(status.st_size)) > limit)
      throw FileError(path, fmt::format("is over the limit of {} bytes", limit));
    if (filled == contents.size()) contents.resize(std::min(expected, limit) + 1);
    const ssize_t count = read(file.get(), &contents[filled], contents.size() - filled);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) fail(path, "read");
    filled += static_cast<std::size_t>(std::max<ssize_t>(count, 0));
  }
  contents.resize(filled);
  return contents;
}

OutputFile::OutputFile(fs::path path) : path_(std::move(path)) {
  struct stat status {};
  const bool exists = stat(path_.c_str(), &status) == 0;
  if (!exists && (errno != ENOENT || path_.empty())) fail(path_, "write");
  if (exists && S_ISDIR(status.st_mode)) fail(path_, "write", EISDIR);
  if (exists && access(path_.c_str(), W_OK) != 0) fail(path_, "write");
  if (exists && !S_ISREG(status.st_mode)) return;
  resolved_ = resolve(path_);
  if (access(folder_of(resolved_).c_str(), W_OK) != 0) fail(path_, "write");
}

OutputFile::~OutputFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
  Litter::forget(temporary_.c_str());
}

void OutputFile::write(std::initializer_list<std::string_view> parts) {
  const bool is_direct = resolved_.empty();
  const fs::path name =
      is_direct ? path_
                : folder_of(resolved_) / fmt::format(".ptxgen-{:08x}.tmp", std::random_device()());
  Descriptor file(
      open(name.c_str(), O_WRONLY | O_CLOEXEC | (is_direct ? 0 : O_CREAT | O_EXCL), 0666));
  if (file.get() < 0) fail(path_, "write");
  if (!is_direct) Litter::add((temporary_ = name).c_str());
  if (struct stat old{}; !is_direct && stat(resolved_.c_str(), &old) == 0)
    fchmod(file.get(), old.st_mode);
  for (const std::string_view part : parts) {
    if (!file.write_all(part)) fail(path_, "write");
  }
  if (!file.close()) fail(path_, "write");
}

void OutputFile::commit() {
  if (!temporary_.empty() && rename(temporary_.c_str(), resolved_.c_str()) != 0)
    fail(path_, "write");
  Litter::forget(temporary_.c_str());
  temporary_.clear();
}

}  // namespace ptxgen::tools
