#include "cpu/residency.hpp"

#include <fmt/format.h>

#include <ptxgen/runtime/errors.hpp>

namespace ptxgen::cpu {
namespace {

/// The registers and local memory of one cluster. All that are resident are held to the same, but
/// for their stacks, which are seldom touched.
constexpr u64 kMaxStateBytes = u64{2} << 30;
/// For the clusters that begin though the card is full.
constexpr u64 kSpareBytes = u64{512} << 20;
/// Roughly what the interpreter keeps of its own for each group.
constexpr u64 kGroupBytes = u64{8} << 10;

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

}  // namespace

Residency::Residency(const Job& job)
    : job_(job),
      shared_bytes_(job.module.entries()[job.launch.entry].static_shared_bytes +
                    job.launch.shared_bytes),
      // The cpu device runs a module for any target, and so a block that its own could not hold.
      blocks_per_processor_(std::max(
          Multiprocessor(job.card.target).resident_blocks(job.block_threads(), shared_bytes_), 1)),
      clusters_(job.launch.grid.volume() / job.cluster_blocks()),
      on_card_(job.card.resident_clusters(blocks_per_processor_, job.cluster_blocks())),
      in_memory_(kMaxStateBytes / std::max<u64>(state_bytes_of(job, 0), 1)),
      spare_(kSpareBytes /
             (state_bytes_of(job, 0) +
              (job.shared_bytes() + kGroupBytes * job.block_groups()) * job.cluster_blocks())) {
  require_room(job);
}

std::string Residency::explain() const {
  const Multiprocessor processor(job_.card.target);
  const std::string limit =
      blocks_per_processor_ == processor.blocks ? "and none holds more however small they are"
      : blocks_per_processor_ == processor.resident_blocks(job_.block_threads(), 0)
          ? fmt::format("since a block has {} of its {} threads", job_.block_threads(),
                        processor.threads)
          : fmt::format("since a block has {} of its {} bytes of shared memory",
                        shared_bytes_ + processor.reserved_shared_bytes, processor.shared_bytes);
  return fmt::format("the card has {} SM{} of {}; an SM holds {} of these blocks, {}",
                     job_.card.processors, job_.card.processors == 1 ? "" : "s",
                     job_.card.target.name(), blocks_per_processor_, limit);
}

}  // namespace ptxgen::cpu
