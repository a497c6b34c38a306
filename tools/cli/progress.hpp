#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <string_view>

namespace ptxgen::tools {

/// A bar on standard error, if that is a terminal. It is wiped when it goes.
class Progress {
 public:
  explicit Progress(std::size_t steps) : steps_(steps) {}
  ~Progress() {
    if (is_shown_) std::fputs("\r\x1b[K", stderr);
  }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  /// Says which step is under way; those before it are done.
  void begin(std::string_view step) {
    constexpr std::size_t kWidth = 24;
    if (is_shown_) {
      fmt::print(stderr, "\r[{:<{}}] {:3}% {}\x1b[K", std::string(done_ * kWidth / steps_, '#'),
                 kWidth, done_ * 100 / steps_, step);
    }
    ++done_;
  }

 private:
  std::size_t steps_;
  std::size_t done_ = 0;
  bool is_shown_ = isatty(STDERR_FILENO) != 0;
};

}  // namespace ptxgen::tools
