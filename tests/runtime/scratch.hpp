// Files and environment variables for the length of a test.
#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <optional>
#include <random>
#include <string>
#include <vector>

namespace ptxgen::test {

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    setenv(name, value.c_str(), 1);
  }
  ~ScopedVariable() { old_ ? setenv(name_, old_->c_str(), 1) : unsetenv(name_); }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;

 private:
  const char* name_;
  std::optional<std::string> old_;
};

/// The name of a folder that is not there yet, and is gone afterwards.
class ScratchFolder {
 public:
  ScratchFolder() = default;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::vector<std::filesystem::path> files() const {
    std::error_code ignored;
    std::vector<std::filesystem::path> all(std::filesystem::directory_iterator(path_, ignored), {});
    std::sort(all.begin(), all.end());
    return all;
  }

 private:
  std::filesystem::path path_ = std::filesystem::temp_directory_path() /
                                ("ptxgen-test-" + std::to_string(std::random_device()()));
};

/// A disk cache of kernels that begins empty.
struct ScratchCache : ScratchFolder {
  ScopedVariable variable{"PTXGEN_CACHE_DIR", path().string()};
};

inline std::string contents_of(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

/// A forked child, which runs `work` and has a minute for it.
class Child {
 public:
  template <class Work>
  explicit Child(const Work& work) : id_(fork()) {
    if (id_ != 0) return;
    alarm(60);
    try {
      _exit(work() ? 0 : 1);
    } catch (...) {
      _exit(2);
    }
  }

  /// Waits, and tells whether `work` returned true.
  bool succeeded() const {
    int status = -1;
    return id_ > 0 && waitpid(id_, &status, 0) == id_ && status == 0;
  }

 private:
  pid_t id_;
};

}  // namespace ptxgen::test
