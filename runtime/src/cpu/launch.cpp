#include "cpu/launch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <ptxgen/runtime/errors.hpp>
#include <thread>

#include "cpu/cluster_runner.hpp"
#include "cpu/inspect/profiler.hpp"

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
  explicit Grid(const Job& job)
      : job_(job),
        clusters_(job.launch.grid.volume() / job.cluster_blocks()),
        vacancies_(static_cast<s64>(most_resident_clusters(job))) {
    if (job.launch.inspection.sanitize) shadow_.emplace();
    if (job.launch.inspection.profile) profiler_.emplace(job.code);
  }

  u64 clusters() const { return clusters_; }

  /// One host thread's part.
  void work() noexcept {
    u64 current = clusters_;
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
    if (failure_) std::rethrow_exception(failure_);
    if (profiler_) job_.launch.inspection.profile->add(profiler_->by_line(job_.module));
  }

 private:
  struct Resident {
    u64 rank;
    std::unique_ptr<ClusterRunner> runner;
  };

  /// Runs one cluster at a time, unless it spins. It may then be waiting for one that has not
  /// begun, so more are admitted to run beside it.
  void run_clusters(Profiler* profiler, u64& current) {
    std::vector<Resident> residents;
    std::unique_ptr<ClusterRunner> spare;
    const auto admit = [&] {
      const u64 rank = next_cluster_++;
      if (rank >= clusters_) return false;
      if (!spare)
        spare = std::make_unique<ClusterRunner>(job_, shadow_ ? &*shadow_ : nullptr, profiler);
      spare->start(rank);
      if (!residents.empty()) --vacancies_;
      residents.push_back({rank, std::move(spare)});
      return true;
    };
    while (!has_failed_ && (!residents.empty() || admit())) {
      bool all_spin = true;
      for (Resident& resident : residents) {
        current = resident.rank;
        const ClusterRunner::Outcome outcome = resident.runner->advance();
        all_spin &= outcome == ClusterRunner::Outcome::Spinning;
        if (outcome == ClusterRunner::Outcome::Done) spare = std::move(resident.runner);
      }
      const std::size_t done =
          std::erase_if(residents, [](const Resident& resident) { return !resident.runner; });
      if (const std::size_t vacated = done - (residents.empty() ? 1 : 0); vacated != 0)
        vacancies_ += static_cast<s64>(vacated);
      if (!all_spin) continue;
      std::this_thread::yield();
      // Doubling keeps a barrier across the whole grid from taking quadratic time.
      for (std::size_t more = residents.size(); more > 0 && vacancies_ > 0 && admit();) --more;
    }
  }

  const Job& job_;
  u64 clusters_;
  std::atomic<u64> next_cluster_ = 0;
  std::atomic<s64> vacancies_;  ///< for clusters beyond each host thread's first
  std::optional<GlobalShadow> shadow_;

  std::mutex mutex_;
  std::optional<Profiler> profiler_;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr failure_;
  u64 failed_cluster_ = 0;
};

}  // namespace

void run_grid(const Job& job, Workers& workers, int threads) {
  require_room(job);
  Grid grid(job);
  workers.run(static_cast<int>(std::min(static_cast<u64>(threads), grid.clusters())),
              [&] { grid.work(); });
  grid.conclude();
}

}  // namespace ptxgen::cpu
