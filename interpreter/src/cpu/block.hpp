// What the threads of a launch, a cluster and a block share.
#pragma once

#include <deque>
#include <map>

#include "cpu/card.hpp"
#include "cpu/code.hpp"
#include "cpu/heap.hpp"
#include "cpu/interruption.hpp"
#include "cpu/transfers.hpp"
#include "isa/specials.hpp"
#include "ordering/barriers.hpp"
#include "ordering/tensor_memory.hpp"
#include "packed_launch.hpp"

namespace ptxgen::cpu {

class Group;
class History;
class Profiler;
class Sanitizer;
struct Cluster;
struct Touch;

/// Is told of each access to shared or global memory, before it is made.
using Onlooker = std::function<void(const Touch& touch, const Group& group)>;

/// What a launch runs, and on what.
struct Job {
  const Module& module;
  const Code& code;
  const Region& constants;
  const Simd& simd;
  Heap& heap;
  const backend::PackedLaunch& launch;
  std::function<void(std::string_view)> print;
  Card card;
  /// Whether the host may write to an address while the kernel runs. If empty, it may to any.
  std::function<bool(u64 address)> can_host_write{};
  u64 grid_workspace = 0;  ///< as in isa::Placement
  /// For the sanitizer, that of the launch's stream; null if no other launch can overlap it.
  History* history = nullptr;

  /// The same with other settings, which must outlive it.
  Job as(const backend::PackedLaunch& other, std::function<void(std::string_view)> printer) const {
    return {module, code,           constants,      simd,   heap, other, std::move(printer),
            card,   can_host_write, grid_workspace, history};
  }

  u32 block_threads() const { return static_cast<u32>(launch.block.volume()); }
  u32 block_warps() const { return ceil_div(block_threads(), kWarpLanes); }
  /// The most threads in a group. Warps that move in step would hide from the sanitizer what
  /// depends on their order.
  u32 group_threads() const { return launch.inspection.sanitize ? kWarpLanes : kLanes; }
  u32 block_groups() const { return ceil_div(block_threads(), group_threads()); }
  u32 cluster_blocks() const { return static_cast<u32>(launch.cluster.volume()); }
  std::size_t shared_bytes() const { return code.static_shared_bytes + launch.shared_bytes; }
};

/// As a float of any width this byte is a NaN, so a read of unwritten memory shows.
constexpr int kPoison = 0xff;

struct Block {
  static constexpr std::size_t kTensorBytes =
      sizeof(u32) * validator::kTensorLanes * validator::kTensorColumns;

  const Job& job;
  Cluster& cluster;
  isa::Placement placement;
  Region shared;
  u32 live_threads = 0;
  validator::Barriers barriers{};
  std::map<const std::byte*, validator::Mbarrier> mbarriers{};  ///< by their place in `shared`
  std::vector<u64> products_finished{};                         ///< by each warp
  /// Tensor memory, column after column. Null until the kernel first allocates some.
  HostBytes tensor_cells{};

  u32& cell(u32 lane, u32 column) const {
    return reinterpret_cast<u32*>(tensor_cells.get())[column * validator::kTensorLanes + lane];
  }
  u32 offset_of(const std::byte* place) const { return static_cast<u32>(place - shared.host); }
};

/// Blocks that run together, on one host thread. A launch without clusters has one in each.
struct Cluster {
  Cluster(const Job& job, Interruption& of_launch)
      : heap(job.heap, job.launch.inspection.sanitize), interruption(of_launch) {}

  Heap::View heap;
  Interruption& interruption;
  std::deque<Block> blocks;  ///< by rank
  Region parameters;
  validator::ClusterBarrier barrier{0, 0, nullptr};
  Transfers transfers;
  validator::TensorMemory tensor_memory{0, 0, nullptr};
  /// Takes a cluster that has not begun out of the launch, and gives its rank in the grid.
  std::function<std::optional<u64>()> cancel_another;

  /// Counts whatever may end a thread's wait.
  u64 events = 0;
  /// Counts the accesses that may be polling for another thread's work.
  u64 polls = 0;

  Sanitizer* sanitizer = nullptr;
  validator::Order* order = nullptr;  ///< the sanitizer's
  Profiler* profiler = nullptr;
  Onlooker onlooker;

  bool is_watched() const { return sanitizer != nullptr || profiler != nullptr || onlooker; }
  /// The block whose shared memory holds a host address, or null.
  Block* owner_of(const std::byte* place) {
    for (Block& block : blocks) {
      if (static_cast<u64>(place - block.shared.host) < block.shared.bytes) return &block;
    }
    return nullptr;
  }
  /// Room for a translation to work in, which is not kept from one to the next.
  std::byte* frame(std::size_t bytes) {
    if (bytes > frame_bytes_) {
      frame_ = allocate_filled(bytes, 0);
      frame_bytes_ = bytes;
    }
    return frame_.get();
  }

 private:
  HostBytes frame_;
  std::size_t frame_bytes_ = 0;
};

}  // namespace ptxgen::cpu
