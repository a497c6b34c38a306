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
    for (const int signal : {SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGXCPU, SIGXFSZ}) {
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

InputFile::InputFile(fs::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_.get() < 0) fail(path_, "read");
}

std::optional<std::size_t> InputFile::bytes_left() const {
  struct stat status {};
  if (fstat(descriptor_.get(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return std::max<off_t>(status.st_size - lseek(descriptor_.get(), 0, SEEK_CUR), 0);
}

std::size_t InputFile::read(std::span<std::byte> into) {
  std::size_t filled = 0;
  while (filled < into.size()) {
    const ssize_t count = ::read(descriptor_.get(), &into[filled], into.size() - filled);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) fail(path_, "read");
    filled += static_cast<std::size_t>(std::max<ssize_t>(count, 0));
  }
  return filled;
}

std::string read_file(const fs::path& path, std::size_t limit) {
  InputFile file(path);
  std::string contents;
  for (std::size_t expected = file.bytes_left().value_or(0); expected <= limit;) {
    // One byte more than expected shows the end without another allocation.
    const std::size_t filled = contents.size();
    contents.resize(expected + 1);
    contents.resize(filled +
                    file.read(std::as_writable_bytes(std::span(contents)).subspan(filled)));
    if (contents.size() <= expected) return contents;
    expected = std::max(std::min(2 * expected + 4096, limit), expected + 1);
  }
  throw FileError(path, fmt::format("is over the limit of {} bytes", limit));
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

void OutputFile::open() {
  const bool is_direct = resolved_.empty();
  if (!is_direct) {
    std::random_device random;
    temporary_ = folder_of(resolved_) / fmt::format(".ptxgen-{:08x}{:08x}.tmp", random(), random());
    Litter::add(temporary_.c_str());
  }
  const int flags = O_WRONLY | O_CLOEXEC | (is_direct ? 0 : O_CREAT | O_EXCL);
  const int number =
      descriptor_.emplace(::open((is_direct ? path_ : temporary_).c_str(), flags, 0666)).get();
  if (number < 0) fail(path_, "write");
  if (struct stat old{}; !is_direct && stat(resolved_.c_str(), &old) == 0)
    fchmod(number, old.st_mode);
}

void OutputFile::write(std::initializer_list<std::string_view> parts) {
  if (!descriptor_) open();
  for (const std::string_view part : parts) {
    if (!descriptor_->write_all(part)) fail(path_, "write");
  }
}

void OutputFile::close() {
  if (descriptor_ && !descriptor_->close()) fail(path_, "write");
}

void OutputFile::commit() {
  close();
  if (!temporary_.empty() && rename(temporary_.c_str(), resolved_.c_str()) != 0)
    fail(path_, "write");
  Litter::forget(temporary_.c_str());
  temporary_.clear();
}

}  // namespace ptxgen::tools
