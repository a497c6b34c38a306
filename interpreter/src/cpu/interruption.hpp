#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <thread>
#include <utility>

namespace ptxgen::cpu {

/// Lets the program end a launch, by throwing from a function that the launching thread calls now
/// and then. It is made on that thread, and any may use it.
class Interruption {
 public:
  static constexpr std::chrono::milliseconds kInterval{100};

  /// The function may be empty.
  explicit Interruption(const std::function<void()>& check) : check_(check) {}

  /// Has the launching thread call another function, once, when it heeds this after a delay. Null
  /// cancels that. On any other thread this does nothing.
  void set_alarm(const std::function<void()>* alarm, std::chrono::microseconds delay = {}) {
    if (std::this_thread::get_id() != launcher_) return;
    alarm_ = alarm;
    alarm_due_ = Clock::now() + delay;
  }

  /// Whether the launch is to end. On the launching thread it calls the function, if that is due.
  bool has_come() noexcept {
    if (has_come_.load(std::memory_order_acquire)) return true;
    if (!check_ || std::this_thread::get_id() != launcher_ || Clock::now() < due_) return false;
    try {
      check_();
    } catch (...) {
      cause_ = std::current_exception();
      has_come_.store(true, std::memory_order_release);
    }
    due_ = Clock::now() + kInterval;
    return cause_ != nullptr;
  }

  /// The same, but it throws what the function threw.
  void heed() {
    if (std::this_thread::get_id() == launcher_ && alarm_ != nullptr && Clock::now() >= alarm_due_)
      (*std::exchange(alarm_, nullptr))();
    if (has_come()) std::rethrow_exception(cause_);
  }

 private:
  using Clock = std::chrono::steady_clock;

  const std::function<void()>& check_;
  std::thread::id launcher_ = std::this_thread::get_id();
  Clock::time_point due_ = Clock::now() + kInterval;
  const std::function<void()>* alarm_ = nullptr;
  Clock::time_point alarm_due_;
  std::exception_ptr cause_;
  std::atomic<bool> has_come_ = false;
};

}  // namespace ptxgen::cpu
