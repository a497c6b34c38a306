#include "cpu/launch.hpp"

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <utility>

#include "cpu/inspect/profiler.hpp"
#include "cpu/standstill.hpp"

namespace ptxgen::cpu {
namespace {

/// A launch whose groups have fewer steps in all, loops apart, begins on one thread. It calls the
/// others once it has taken about as long as waking them does.
constexpr u64 kStepsWorthSharing = 4096;
constexpr std::chrono::microseconds kWorthSharing{30};

/// Gives the thread IEEE's default arithmetic, whatever the program around us has set.
class DefaultArithmetic {
 public:
  DefaultArithmetic() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultArithmetic() { std::fesetenv(&saved_); }
  DefaultArithmetic(const DefaultArithmetic&) = delete;
  DefaultArithmetic& operator=(const DefaultArithmetic&) = delete;

 private:
  std::fenv_t saved_{};
};

/// Shares a grid's clusters among host threads.
class Grid {
 public:
  Grid(const Job& job, const Residency& residency, u64 threads, Inquiry* inquiry,
       Interruption& interruption)
      : job_(job),
        inquiry_(inquiry),
        interruption_(interruption),
        residents_(residency.clusters(), threads, residency.most()),
        standstill_(job, residency),
        first_wave_(std::min(residency.clusters(), residency.most())),
        is_small_(residency.clusters() < kStepsWorthSharing / job.cluster_blocks() /
                                             job.block_groups() / job.code.steps.size()) {
    if (job.launch.inspection.profile) profiler_.emplace(job.code);
  }

  /// One host thread's part.
  void work(const std::function<void()>& call_others) noexcept {
    u64 current = UINT64_MAX;
    try {
      const DefaultArithmetic arithmetic;
      is_small_ ? interruption_.set_alarm(&call_others, kWorthSharing) : call_others();
      std::optional<Profiler> profiler;
      if (profiler_) profiler.emplace(job_.code);
      run_clusters(profiler ? &*profiler : nullptr, current);
      const std::scoped_lock lock(mutex_);
      if (profiler) profiler_->merge(*profiler);
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      if (!has_failed_.exchange(true) || current < failed_cluster_) {
        failure_ = std::current_exception();
        failed_cluster_ = current;
      }
    }
    interruption_.set_alarm(nullptr);
  }

  /// Whether the threads, which have all left, should come back. Throws if they left a deadlock.
  bool can_go_on() {
    if (has_failed_ || !residents_.is_at_standstill()) return false;
    const DefaultArithmetic arithmetic;
    standstill_.examine(residents_, profiler_ ? &*profiler_ : nullptr);
    residents_.resume();
    return !interruption_.has_come();
  }

  void conclude() const {
    interruption_.heed();
    if (failure_) std::rethrow_exception(failure_);
    if (profiler_) job_.launch.inspection.profile->add(profiler_->by_line(job_.module));
  }

 private:
  /// A GPU starts blocks in about their order, but those that are resident together run in any. So
  /// under an odd seed the sanitizer turns stretches of the first wave round, to show a wait for an
  /// earlier block that does not hold.
  u64 cluster_at(u64 turn) const {
    constexpr u64 kStretch = 64;
    if (inquiry_ == nullptr || job_.launch.inspection.seed % 2 == 0 || turn >= first_wave_)
      return turn;
    const u64 first = turn - turn % kStretch;
    return std::min(first + kStretch, first_wave_) - 1 - turn % kStretch;
  }

  std::optional<u64> cancel_one() {
    const std::optional<u64> turn = residents_.cancel();
    return turn ? std::optional(cluster_at(*turn)) : std::nullopt;
  }

  void run_clusters(Profiler* profiler, u64& current) {
    Residents::Sweep sweep;
    std::unique_ptr<ClusterRunner> spare;
    for (std::optional<Residents::Turn> turn = residents_.first(sweep); turn && !has_failed_;) {
      current = turn->rank;
      if (!turn->runner) {
        turn->runner = spare ? std::exchange(spare, nullptr)
                             : std::make_unique<ClusterRunner>(job_, inquiry_, interruption_,
                                                               [this] { return cancel_one(); });
        turn->runner->start(cluster_at(turn->rank), standstill_.onlooker());
      }
      const ClusterRunner::Outcome outcome = turn->runner->advance(profiler);
      if (outcome == ClusterRunner::Outcome::Done) spare = std::move(turn->runner);
      turn = residents_.next(sweep, std::move(*turn), outcome);
    }
  }

  const Job& job_;
  Inquiry* inquiry_;
  Interruption& interruption_;
  Residents residents_;
  Standstill standstill_;
  u64 first_wave_;
  bool is_small_;

  std::mutex mutex_;
  std::optional<Profiler> profiler_;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr failure_;
  u64 failed_cluster_ = 0;
};

void run_once(const Job& job, Inquiry* inquiry, Workers& workers, int threads,
              Interruption& interruption) {
  const Residency residency(job);
  const u64 taken = std::min({static_cast<u64>(threads), residency.clusters(), residency.most()});
  Grid grid(job, residency, taken, inquiry, interruption);
  do {
    workers.run(
        static_cast<int>(taken), [&](const auto& call_others) { grid.work(call_others); },
        interruption);
  } while (grid.can_go_on());
  grid.conclude();
}

}  // namespace

void run_grid(const Job& job, Workers& workers, int threads,
              const std::function<void()>& check_interrupt) {
  Interruption interruption(check_interrupt);
  const Translator::Launch translating(job.code.translator.get());
  if (!job.launch.inspection.sanitize)
    return run_once(job, nullptr, workers, threads, interruption);
  inquire(job, [&](const Job& each, Inquiry& inquiry, bool is_serial) {
    run_once(each, &inquiry, workers, is_serial ? 1 : threads, interruption);
  });
}

}  // namespace ptxgen::cpu
