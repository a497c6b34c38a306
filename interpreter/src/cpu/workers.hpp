#pragma once

#include <atomic>
#include <functional>

#include "cpu/interruption.hpp"

namespace ptxgen::cpu {

/// Host threads that are started when first needed, and sleep soon after a job. A forked child
/// starts its own.
class Workers {
 public:
  /// Its argument calls the other threads to the job. It does nothing after the first time.
  using Job = std::function<void(const std::function<void()>& call_others)>;

  Workers() = default;
  ~Workers();
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  /// Runs `job` on the caller and, if it calls them, on up to `threads - 1` others, and waits for
  /// all that took it up. The job must not throw, and one call of it must be able to do all the
  /// work. Jobs take turns, and an interruption during that wait leaves this one undone.
  void run(int threads, const Job& job, Interruption& interruption);

 private:
  class Crew;
  /// A parent's is abandoned, since nothing can wake or join its threads.
  std::atomic<Crew*> crew_ = nullptr;
};

}  // namespace ptxgen::cpu
