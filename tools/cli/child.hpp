#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "support/descriptor.hpp"

namespace ptxgen::tools {

/// A forked process that sends its parent messages. It is killed with its owner.
///
/// Fork only while the process has one thread and has not touched CUDA.
class Child {
 public:
  using Send = std::function<void(const std::string& message)>;

  explicit Child(const std::function<void(const Send&)>& work);
  ~Child();
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  /// The next message, or nothing if the child has ended or stays silent for that long.
  std::optional<std::string> receive(double seconds);
  /// Why receive() last gave nothing.
  const std::string& silence() const { return silence_; }

 private:
  pid_t process_ = -1;
  std::unique_ptr<Descriptor> pipe_;
  std::string received_;
  std::string silence_;
};

}  // namespace ptxgen::tools
