#pragma once

#include <list>

#include "cpu/lanes.hpp"

namespace ptxgen::cpu {

/// The `cp.async` copies that a group has in flight.
///
/// A copy happens as late as it may, at the wait that covers it. A kernel that lacks a wait then
/// reads stale data here, as it sometimes would on a GPU.
class AsyncCopies {
 public:
  /// The copies of one instruction.
  struct Batch {
    LaneMask lanes;
    u32 bytes = 0;
    bool is_whole = false;  ///< every lane reads as many bytes as it writes
    u32 commits_since = 0;
    u64 serial = 0;
    PerLane<std::byte*> to;
    PerLane<std::byte*> from;
    PerLane<u8> bytes_read;  ///< the rest are zeros
  };

  /// A new batch for the caller to fill in.
  Batch& start();
  void commit(LaneMask lanes);
  /// Finishes the lanes' copies, all but those of their newest `groups` committed groups.
  void wait(LaneMask lanes, u32 groups);
  /// How many batches have been started.
  u64 started() const { return started_; }
  /// Finishes the lanes' copies among the first `batches` that were started.
  void finish_first(u64 batches, LaneMask lanes);
  void clear() { spare_.splice(spare_.end(), pending_); }

 private:
  static void finish(Batch& batch, LaneMask lanes);
  template <class IsDue>
  void finish_if(LaneMask lanes, IsDue is_due);

  u64 started_ = 0;
  std::list<Batch> pending_;  ///< oldest first
  std::list<Batch> spare_;
};

}  // namespace ptxgen::cpu
