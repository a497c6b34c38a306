#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace ptxgen::cpu {

/// Host threads that are started when first needed, and sleep between jobs.
class Workers {
 public:
  Workers() = default;
  ~Workers();
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  /// Runs `job` on the caller and on up to `threads - 1` others, and waits for all that took it up.
  /// The job must not throw, and one call of it must be able to do all the work.
  void run(int threads, const std::function<void()>& job);

 private:
  void serve();

  std::mutex one_job_at_a_time_;
  std::mutex mutex_;
  std::condition_variable has_news_;
  std::condition_variable is_idle_;
  const std::function<void()>* job_ = nullptr;
  int openings_ = 0;
  int busy_ = 0;
  bool is_closing_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace ptxgen::cpu
