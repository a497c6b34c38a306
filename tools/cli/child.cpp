#include "cli/child.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>
#include <system_error>

namespace ptxgen::tools {

Child::Child(const std::function<void(const Send&)>& work) {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot make a pipe");
  pipe_ = std::make_unique<Descriptor>(ends[0]);
  const Descriptor to_parent(ends[1]);
  std::fflush(nullptr);
  process_ = fork();
  if (process_ < 0)
    throw std::system_error(errno, std::generic_category(), "cannot start a process");
  if (process_ > 0) return;

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    work([&](const std::string& message) { to_parent.write_all(message + '\0'); });
  } catch (...) {
    std::terminate();  // rather than unwind into the parent's code
  }
  _exit(0);
}

Child::~Child() {
  if (process_ < 0) return;
  kill(process_, SIGKILL);
  waitpid(process_, nullptr, 0);
}

std::optional<std::string> Child::receive(double seconds) {
  while (received_.find('\0') == std::string::npos) {
    pollfd wanted{pipe_->get(), POLLIN, 0};
    if (poll(&wanted, 1, static_cast<int>(seconds * 1000)) == 0) {
      silence_ = fmt::format("no answer in {:g} s", seconds);
      return std::nullopt;
    }
    std::array<char, 4096> bytes{};
    const ssize_t count = read(pipe_->get(), bytes.data(), bytes.size());
    if (count <= 0) {
      int status = 0;
      waitpid(std::exchange(process_, -1), &status, 0);
      silence_ = WIFSIGNALED(status)
                     ? fmt::format("the process died: {}", strsignal(WTERMSIG(status)))
                     : "the process ended";
      return std::nullopt;
    }
    received_.append(bytes.data(), static_cast<std::size_t>(count));
  }
  std::string message = received_.substr(0, received_.find('\0'));
  received_.erase(0, message.size() + 1);
  return message;
}

}  // namespace ptxgen::tools
