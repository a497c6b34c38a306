#include "cpu/workers.hpp"

#include <system_error>

namespace ptxgen::cpu {

Workers::~Workers() {
  {
    const std::scoped_lock lock(mutex_);
    is_closing_ = true;
  }
  has_news_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Workers::run(int threads, const std::function<void()>& job) {
  if (threads <= 1) return job();
  const std::scoped_lock turn(one_job_at_a_time_);
  try {
    while (static_cast<int>(threads_.size()) < threads - 1)
      threads_.emplace_back([this] { serve(); });
  } catch (const std::system_error&) {
    // The system has no more threads to give; those that exist will do.
  }
  std::unique_lock lock(mutex_);
  job_ = &job;
  openings_ = threads - 1;
  lock.unlock();
  has_news_.notify_all();
  job();
  lock.lock();
  openings_ = 0;
  is_idle_.wait(lock, [this] { return busy_ == 0; });
}

void Workers::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_news_.wait(lock, [this] { return is_closing_ || openings_ > 0; });
    if (is_closing_) return;
    --openings_;
    ++busy_;
    lock.unlock();
    (*job_)();
    lock.lock();
    if (--busy_ == 0) is_idle_.notify_one();
  }
}

}  // namespace ptxgen::cpu
