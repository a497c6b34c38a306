#include "cpu/cluster_runner.hpp"

#include <algorithm>
#include <utility>

#include "cpu/inspect/sanitizer.hpp"
#include "cpu/steps/tensor_memory.hpp"

namespace ptxgen::cpu {
namespace {

constexpr int kRoundsAtATime = 16;
/// A thread whose wait fails may go on to other work, so only many failures show a deadlock.
constexpr u32 kMaxVainWaits = 1U << 14;

}  // namespace

ClusterRunner::ClusterRunner(const Job& job, Inquiry* inquiry, Interruption& interruption,
                             std::function<std::optional<u64>()> cancel_another)
    : job_(job),
      clusters_(isa::clusters_in(job.launch.grid, job.launch.cluster)),
      parameters_(job.launch.parameters),
      cluster_(job, interruption) {
  const backend::PackedLaunch& launch = job.launch;
  if (inquiry != nullptr) sanitizer_ = std::make_unique<Sanitizer>(job, *inquiry);
  cluster_.parameters = {0, parameters_.size(), parameters_.data()};
  cluster_.sanitizer = sanitizer_.get();
  cluster_.order = sanitizer_ ? &sanitizer_->order() : nullptr;
  cluster_.tensor_memory = {job.cluster_blocks(), job.block_warps(), cluster_.order};
  cluster_.cancel_another = std::move(cancel_another);

  const u32 width = job.group_threads();
  const u32 threads = job.block_threads();
  groups_.reserve(std::size_t{job.cluster_blocks()} * job.block_groups());
  for (u32 rank = 0; rank < job.cluster_blocks(); ++rank) {
    shared_.push_back(allocate_filled(job.shared_bytes(), kPoison));
    cluster_.blocks.push_back(
        {job,
         cluster_,
         {launch.grid, launch.block, launch.cluster, Dim3{}, rank,
          static_cast<u32>(job.code.static_shared_bytes), static_cast<u32>(launch.shared_bytes),
          job.grid_workspace},
         {u64{rank} << kSharedOffsetBits, job.shared_bytes(), shared_.back().get()}});
    cluster_.blocks.back().barriers = validator::Barriers(job.block_warps(), cluster_.order);
    for (u32 first = 0; first < threads; first += width)
      groups_.emplace_back(cluster_.blocks.back(), first, std::min(width, threads - first));
  }
}

ClusterRunner::~ClusterRunner() = default;

void ClusterRunner::start(u64 rank, Onlooker onlooker) {
  cluster_.onlooker = std::move(onlooker);
  const Dim3 size = job_.launch.cluster;
  const Dim3 place = isa::coordinates_of(rank, clusters_);
  if (sanitizer_) sanitizer_->restart(rank);
  for (Block& block : cluster_.blocks) {
    block.placement.block =
        size.volume() == 1 ? place : isa::block_in(place, size, block.placement.rank);
    std::memset(block.shared.host, kPoison, block.shared.bytes);
    const Region& reserved = job_.code.reserved_shared;
    if (reserved.bytes != 0) std::memset(block.shared.host + reserved.address, 0, reserved.bytes);
    if (block.tensor_cells) std::memset(block.tensor_cells.get(), kPoison, Block::kTensorBytes);
    block.live_threads = job_.block_threads();
    block.barriers.restart();
    block.mbarriers.clear();
    block.products_finished.assign(job_.block_warps(), 0);
  }
  cluster_.tensor_memory.restart();
  const u32 blocks = job_.cluster_blocks();
  if (job_.code.has_cluster_barrier)
    cluster_.barrier = {blocks * job_.block_warps(), blocks * job_.block_threads(), cluster_.order};
  for (Scheduler& group : groups_) {
    group.restart();
    unfinished_.push_back(&group);
  }
  vain_waits_ = 0;
  if (!sanitizer_) return;
  const u64 seed = (job_.launch.inspection.seed + 1) * 0x9e37'79b9'7f4a'7c15 + rank;
  random_.seed(static_cast<u32>(seed * 0xbf58'476d'1ce4'e5b9 >> 32));
}

bool ClusterRunner::run_round() {
  // Not std::shuffle, whose order differs among standard libraries.
  for (std::size_t i = unfinished_.size(); sanitizer_ && i > 1; --i)
    std::swap(unfinished_[i - 1], unfinished_[random_() % i]);
  bool has_run = false;
  for (Scheduler* group : unfinished_) {
    try {
      has_run |= group->run();
    } catch (const KernelFault& fault) {
      if (sanitizer_ && fault.finding().value().rule == rule::kUninitializedMemory)
        look_for_writer(*group, fault.finding().value().location.line);
      throw;
    }
  }
  std::erase_if(unfinished_, [](const Scheduler* group) { return group->is_done(); });
  return has_run;
}

void ClusterRunner::look_for_writer(const Scheduler& reader, int line) {
  std::vector<Scheduler*> others = unfinished_;
  std::erase(others, &reader);
  for (int round = 0; round < kRoundsAtATime; ++round) {
    for (Scheduler*& other : others) {
      try {
        if (other != nullptr) other->run();
      } catch (const KernelFault& fault) {
        const Finding& finding = fault.finding().value();
        const auto is_the_read = [line](const Remark& remark) {
          return remark.location && remark.location->line == line;
        };
        if (std::any_of(finding.remarks.begin(), finding.remarks.end(), is_the_read)) throw;
        other = nullptr;
      }
    }
  }
}

bool ClusterRunner::time_out() {
  bool has_any = false;
  for (Scheduler* group : unfinished_) has_any |= group->time_out();
  return has_any;
}

ClusterRunner::Outcome ClusterRunner::advance(Profiler* profiler) {
  cluster_.interruption.heed();
  cluster_.profiler = profiler;
  const u64 polls = cluster_.polls;
  for (int round = 0; round < kRoundsAtATime; ++round) {
    const bool has_run = run_round();
    if (unfinished_.empty()) {
      cluster_.transfers.land_all();
      judge(cluster_.tensor_memory.find_leak(), cluster_);
      if (sanitizer_) sanitizer_->finish();
      return Outcome::Done;
    }
    if (has_run) continue;
    const u64 activity = cluster_.events + cluster_.polls;
    vain_waits_ = std::exchange(activity_, activity) == activity ? vain_waits_ + 1 : 0;
    if (vain_waits_ > kMaxVainWaits || !time_out()) fail_in_deadlock();
  }
  if (cluster_.polls == polls) return Outcome::Busy;
  // What they spin for may be the work of a thread whose wait must fail first.
  time_out();
  return Outcome::Spinning;
}

std::optional<Spin> ClusterRunner::find_spin(Profiler* profiler, u64 rounds) {
  cluster_.profiler = profiler;
  // A thread whose wait fails may go on to other work, so none is left waiting.
  time_out();
  const SpinWatch watch(cluster_, groups_);
  for (u64 round = 0; round < rounds; ++round) {
    cluster_.interruption.heed();
    run_round();
    time_out();
    if (unfinished_.empty() || watch.has_seen_work()) return std::nullopt;
    if (std::optional<Spin> spin = watch.spin()) return spin;
  }
  return watch.polling();
}

void ClusterRunner::fail_in_deadlock() {
  Fault fault{rule::kBarrierDeadlock, job_.cluster_blocks() > 1
                                          ? "deadlock, since no thread of the cluster can go on"
                                          : "deadlock, since no thread of the block can go on"};
  for (Scheduler& group : groups_) group.describe_waits(fault.notes);
  (*std::min_element(unfinished_.begin(), unfinished_.end()))->fail(fault);
}

}  // namespace ptxgen::cpu
