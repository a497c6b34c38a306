#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

namespace ptxgen::tools {

/// A bar and a clock on standard error, if that is a terminal. It is wiped when it goes.
class Progress {
 public:
  explicit Progress(std::size_t steps);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  /// Says which step is under way; those before it are done.
  void begin(std::string step);
  /// Leaves the line to other text, until the next step.
  void hide();

 private:
  void draw() const;
  void keep_time();

  std::size_t steps_;
  std::size_t begun_ = 0;
  std::string step_;  ///< empty while hidden
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  bool has_ended_ = false;
  std::mutex mutex_;
  std::condition_variable ended_;
  std::thread clock_;  ///< runs only on a terminal
};

}  // namespace ptxgen::tools
