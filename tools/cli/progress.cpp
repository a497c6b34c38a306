#include "cli/progress.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <utility>

namespace ptxgen::tools {

Progress::Progress(std::size_t steps) : steps_(steps) {
  if (isatty(STDERR_FILENO) != 0) clock_ = std::thread([this] { keep_time(); });
}

Progress::~Progress() {
  if (!clock_.joinable()) return;
  hide();
  {
    const std::scoped_lock lock(mutex_);
    has_ended_ = true;
  }
  ended_.notify_one();
  clock_.join();
}

void Progress::begin(std::string step) {
  if (!clock_.joinable()) return;
  const std::scoped_lock lock(mutex_);
  step_ = std::move(step);
  ++begun_;
  draw();
}

void Progress::hide() {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(step_, {}).empty()) std::fputs("\r\x1b[K", stderr);
}

void Progress::draw() const {
  // The line fits 80 columns, since one that wrapped could not be redrawn.
  constexpr std::size_t kBarWidth = 20;
  constexpr std::size_t kStepWidth = 42;
  if (step_.empty()) return;
  const std::size_t done = begun_ - 1;
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start_;
  const std::string line = fmt::format("\r[{:<{}}] {:3}% {:.{}}, {:.0f} s\x1b[K",
                                       std::string(done * kBarWidth / steps_, '#'), kBarWidth,
                                       done * 100 / steps_, step_, kStepWidth, time.count());
  std::fputs(line.c_str(), stderr);
}

void Progress::keep_time() {
  std::unique_lock lock(mutex_);
  while (!ended_.wait_for(lock, std::chrono::seconds(1), [&] { return has_ended_; })) draw();
}

}  // namespace ptxgen::tools
