#include "cpu/launch.hpp"

#include <algorithm>
#include <atomic>
#include <cfenv>

#include "cpu/scheduler.hpp"

namespace ptxgen::cpu {
namespace {

/// As a float of any width this is a NaN, so a read of unwritten shared memory shows.
constexpr int kPoison = 0xff;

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

/// One host thread's means of running blocks, one after another.
class BlockRunner {
 public:
  explicit BlockRunner(const Job& job)
      : parameters_(job.launch.parameters),
        shared_(allocate_filled(shared_bytes(job), kPoison)),
        surroundings_{
            job.module,
            job.code,
            job.simd,
            job.heap,
            {job.launch.grid, job.launch.block, {}, static_cast<u32>(job.launch.shared_bytes)},
            {0, parameters_.size(), parameters_.data()},
            job.data.constants(),
            {0, shared_bytes(job), shared_.get()}},
        threads_(static_cast<u32>(job.launch.block.volume())) {
    for (u32 first = 0; first < threads_; first += kLanes)
      groups_.emplace_back(surroundings_, barriers_, first, std::min(kLanes, threads_ - first));
  }

  void run(u64 block, const std::atomic<bool>& is_abandoned) {
    surroundings_.position.block = coordinates_of(block, surroundings_.position.grid);
    std::memset(shared_.get(), kPoison, surroundings_.shared.bytes);
    barriers_ = Barriers(ceil_div(threads_, kWarpLanes));
    for (Scheduler& group : groups_) group.restart();

    while (!is_abandoned.load(std::memory_order_relaxed)) {
      bool has_run = false;
      for (Scheduler& group : groups_) has_run |= group.run();
      const auto unfinished = std::find_if(groups_.begin(), groups_.end(),
                                           [](const Scheduler& group) { return !group.is_done(); });
      if (unfinished == groups_.end()) return;
      if (has_run) continue;
      std::string waits;
      for (const Scheduler& group : groups_) waits += group.describe_waits();
      unfinished->fail_in_deadlock(waits);
    }
  }

 private:
  static std::size_t shared_bytes(const Job& job) {
    return job.code.static_shared_bytes + job.launch.shared_bytes;
  }

  std::vector<std::byte> parameters_;
  HostBytes shared_;
  Surroundings surroundings_;
  u32 threads_;
  Barriers barriers_;
  std::vector<Scheduler> groups_;
};

}  // namespace

void run_grid(const Job& job, Workers& workers, int threads) {
  const u64 blocks = job.launch.grid.volume();
  std::atomic<u64> next_block = 0;
  std::atomic<bool> has_failed = false;
  std::mutex mutex;
  std::exception_ptr failure;
  u64 failed_block = 0;

  workers.run(static_cast<int>(std::min(static_cast<u64>(threads), blocks)), [&] {
    u64 block = next_block++;
    if (block >= blocks) return;
    try {
      const DefaultArithmetic arithmetic;
      BlockRunner runner(job);
      for (; block < blocks && !has_failed; block = next_block++) runner.run(block, has_failed);
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (!has_failed.exchange(true) || block < failed_block) {
        failure = std::current_exception();
        failed_block = block;
      }
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace ptxgen::cpu
