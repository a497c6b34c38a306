#include "cpu/inspect/history.hpp"

#include <algorithm>

namespace ptxgen::cpu {
namespace {

/// As many kernels as a GPU runs at once.
constexpr std::size_t kMostRunning = 128;

}  // namespace

void History::begin(const Job& job) {
  const backend::PackedLaunch& launch = job.launch;
  const u64 clusters = launch.grid.volume() / job.cluster_blocks();
  const bool is_out_of_numbers = next_cluster_ + clusters > UINT32_MAX;
  if (are_earlier_complete_.exchange(false))
    launches_.erase(launches_.begin(), launches_.end() - 1);
  if (launches_.size() == kMostRunning) launches_.pop_front();
  if (!launch.may_start_early || is_out_of_numbers) launches_.clear();
  if (launches_.empty()) releases_ = {};
  if (is_out_of_numbers) {
    shadow_.begin({.first_running = UINT32_MAX});
    next_cluster_ = 1;
  }

  Launch& fresh = launches_.emplace_back(Launch{next_cluster_,
                                                job.module,
                                                job.code.entry->name,
                                                {},
                                                launch.grid,
                                                launch.block,
                                                launch.cluster});
  for (const Step& step : job.code.steps) fresh.sites.push_back(step.instruction);
  shadow_.begin({next_cluster_, launches_.front().first_cluster, job.code.can_release});
  next_cluster_ += static_cast<u32>(clusters);
}

const History::Launch& History::launch_of(u32 cluster) const {
  return *std::find_if(launches_.rbegin(), launches_.rend() - 1,
                       [&](const Launch& launch) { return launch.first_cluster <= cluster; });
}

}  // namespace ptxgen::cpu
