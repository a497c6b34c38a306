#include "cpu/launch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <ptxgen/runtime/errors.hpp>
#include <utility>

#include "cpu/inspect/profiler.hpp"
#include "cpu/residents.hpp"

namespace ptxgen::cpu {
namespace {

/// As many as the largest GPU that the interpreter stands for can run at once.
constexpr u64 kMaxResidentBlocks = u64{132} * 32;
constexpr u64 kMaxResidentThreads = u64{132} * 2048;

/// The registers and local memory of one cluster. All that are resident are held to the same, but
/// for their stacks, which are seldom touched.
constexpr u64 kMaxStateBytes = u64{2} << 30;

u64 state_bytes_of(const Job& job, u64 stack_bytes) {
  return (job.code.register_bytes * job.block_groups() +
          (job.code.frame_bytes + stack_bytes) * job.block_threads()) *
         job.cluster_blocks();
}

void require_room(const Job& job) {
  const u64 bytes = state_bytes_of(job, job.code.stack_bytes);
  if (bytes <= kMaxStateBytes) return;
  throw Unsupported(fmt::format(
      "{}: its threads need {} bytes of registers and local memory at once, which is over the "
      "interpreter's limit of {}",
      job.code.entry->name, bytes, kMaxStateBytes));
}

u64 most_resident_clusters(const Job& job) {
  const u64 blocks = std::min(kMaxResidentBlocks, kMaxResidentThreads / job.block_threads());
  return std::min(blocks / job.cluster_blocks(),
                  kMaxStateBytes / std::max<u64>(state_bytes_of(job, 0), 1));
}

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
  Grid(const Job& job, u64 clusters, u64 threads, Interruption& interruption)
      : job_(job),
        interruption_(interruption),
        residents_(clusters, threads, most_resident_clusters(job)) {
    if (job.launch.inspection.sanitize) shadow_.emplace();
    if (job.launch.inspection.profile) profiler_.emplace(job.code);
  }

  /// One host thread's part.
  void work() noexcept {
    u64 current = UINT64_MAX;
    try {
      const DefaultArithmetic arithmetic;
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
  }

  void conclude() const {
    interruption_.heed();
    if (failure_) std::rethrow_exception(failure_);
    if (profiler_) job_.launch.inspection.profile->add(profiler_->by_line(job_.module));
  }

 private:
  void run_clusters(Profiler* profiler, u64& current) {
    Residents::Sweep sweep;
    std::unique_ptr<ClusterRunner> spare;
    for (std::optional<Residents::Turn> turn = residents_.first(sweep); turn && !has_failed_;) {
      current = turn->rank;
      if (!turn->runner) {
        turn->runner = spare ? std::exchange(spare, nullptr)
                             : std::make_unique<ClusterRunner>(job_, shadow_ ? &*shadow_ : nullptr,
                                                               interruption_);
        turn->runner->start(turn->rank);
      }
      const ClusterRunner::Outcome outcome = turn->runner->advance(profiler);
      if (outcome == ClusterRunner::Outcome::Done) spare = std::move(turn->runner);
      turn = residents_.next(sweep, std::move(*turn), outcome);
    }
  }

  const Job& job_;
  Interruption& interruption_;
  std::optional<GlobalShadow> shadow_;
  Residents residents_;

  std::mutex mutex_;
  std::optional<Profiler> profiler_;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr failure_;
  u64 failed_cluster_ = 0;
};

}  // namespace

void run_grid(const Job& job, Workers& workers, int threads,
              const std::function<void()>& check_interrupt) {
  require_room(job);
  const u64 clusters = job.launch.grid.volume() / job.cluster_blocks();
  const u64 taken = std::min(static_cast<u64>(threads), clusters);
  Interruption interruption(check_interrupt);
  Grid grid(job, clusters, taken, interruption);
  workers.run(
      static_cast<int>(taken), [&] { grid.work(); }, interruption);
  grid.conclude();
}

}  // namespace ptxgen::cpu
