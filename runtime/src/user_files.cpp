#include "user_files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>

namespace ptxgen {
namespace {

namespace fs = std::filesystem;

std::error_code last_error() { return {errno, std::generic_category()}; }

std::error_code write_all(int file, std::string_view bytes) {
  // Going past the limit would raise a signal that ends the process.
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes.size() > limit.rlim_cur)
    return std::make_error_code(std::errc::file_too_large);
  while (!bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return last_error();
    if (written > 0) bytes.remove_prefix(static_cast<std::size_t>(written));
  }
  return fsync(file) == 0 ? std::error_code() : last_error();
}

}  // namespace

std::optional<fs::path> cache_path(const char* variable, std::string_view name) {
  if (const char* named = std::getenv(variable))
    return *named != '\0' ? std::optional(fs::path(named)) : std::nullopt;
  for (const auto& [base, within] :
       {std::pair("XDG_CACHE_HOME", "ptxgen"), std::pair("HOME", ".cache/ptxgen")}) {
    const char* folder = std::getenv(base);
    if (folder != nullptr && *folder == '/') return fs::path(folder) / within / name;
  }
  return std::nullopt;
}

std::error_code replace_file(const fs::path& path, std::string_view bytes, unsigned mode) {
  static std::atomic<u64> attempts = 0;
  std::string fresh;
  int file = -1;
  while (file < 0) {  // processes in different containers can have one number
    fresh = fmt::format("{}.{}-{}", path.string(), getpid(), ++attempts);
    file = open(fresh.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (file < 0 && errno != EEXIST) return last_error();
  }
  std::error_code error = write_all(file, bytes);
  if (close(file) != 0 && !error) error = last_error();
  if (!error && std::rename(fresh.c_str(), path.c_str()) != 0) error = last_error();
  if (error) unlink(fresh.c_str());
  return error;
}

u64 fingerprint(std::string_view bytes) {
  u64 hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<u8>(byte)) * 0x100000001b3;
  return hash;
}

}  // namespace ptxgen
