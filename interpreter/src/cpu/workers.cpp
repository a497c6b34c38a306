#include "cpu/workers.hpp"

#include <condition_variable>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "forks.hpp"

namespace ptxgen::cpu {

namespace {

/// Polls for about as long as it takes to sleep and be woken a few times. A model's launches
/// follow each other more closely than that.
template <class Test>
void linger_until(Test test) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
  while (!test() && std::chrono::steady_clock::now() < end) std::this_thread::yield();
}

}  // namespace

class Workers::Crew {
 public:
  ~Crew();
  bool is_of_this_process() const { return forks_ == forks(); }
  void run(int threads, const Job& job, Interruption& interruption);

 private:
  void open(int places);
  void serve();

  int forks_ = forks();
  std::mutex mutex_;
  std::condition_variable has_news_;
  std::condition_variable is_idle_;
  const Job* job_ = nullptr;
  // These change only under the mutex, but are polled without it.
  std::atomic<int> openings_ = 0;
  std::atomic<int> busy_ = 0;
  bool is_closing_ = false;
  std::vector<std::thread> threads_;
};

Workers::Crew::~Crew() {
  {
    const std::scoped_lock lock(mutex_);
    is_closing_ = true;
  }
  has_news_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Workers::Crew::run(int threads, const Job& job, Interruption& interruption) {
  std::unique_lock lock(mutex_);
  // The caller may be the only one who can notice an interruption, so it never sleeps for long.
  const auto wait_briefly = [&] {
    if (is_idle_.wait_for(lock, Interruption::kInterval) == std::cv_status::no_timeout)
      return false;
    lock.unlock();
    const bool is_interrupted = interruption.has_come();
    lock.lock();
    return is_interrupted;
  };
  while (job_ != nullptr) {
    if (wait_briefly()) return;
  }
  job_ = &job;
  lock.unlock();
  job([this, &threads] {
    if (threads > 1) open(std::exchange(threads, 1) - 1);
  });
  lock.lock();
  openings_ = 0;
  lock.unlock();
  linger_until([this] { return busy_ == 0; });
  lock.lock();
  while (busy_ != 0) wait_briefly();
  job_ = nullptr;
  is_idle_.notify_all();
}

void Workers::Crew::open(int places) {
  std::unique_lock lock(mutex_);
  try {
    while (static_cast<int>(threads_.size()) < places) threads_.emplace_back([this] { serve(); });
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
    // The system has no more threads to give; those that exist will do.
  }
  openings_ = places;
  lock.unlock();
  has_news_.notify_all();
}

void Workers::Crew::serve() {
  while (true) {
    linger_until([this] { return openings_ > 0; });
    std::unique_lock lock(mutex_);
    has_news_.wait(lock, [this] { return is_closing_ || openings_ > 0; });
    if (is_closing_) return;
    --openings_;
    ++busy_;
    lock.unlock();
    (*job_)([] {});
    lock.lock();
    if (--busy_ == 0) is_idle_.notify_all();
  }
}

Workers::~Workers() {
  const Crew* crew = crew_;
  if (crew != nullptr && crew->is_of_this_process()) delete crew;
}

void Workers::run(int threads, const Job& job, Interruption& interruption) {
  // A signal handler that the interruption runs may launch too, and must not wait for its own turn.
  thread_local bool is_running = false;
  if (threads <= 1 || is_running) return job([] {});
  Crew* crew = crew_;
  if (crew == nullptr || !crew->is_of_this_process()) {
    auto fresh = std::make_unique<Crew>();
    if (crew_.compare_exchange_strong(crew, fresh.get())) crew = fresh.release();
  }
  is_running = true;
  const std::unique_ptr<bool, void (*)(bool*)> reset(&is_running,
                                                     [](bool* flag) { *flag = false; });
  crew->run(threads, job, interruption);
}

}  // namespace ptxgen::cpu
