#pragma once

#include <list>
#include <vector>

#include "cpu/lanes.hpp"

namespace ptxgen::cpu {

/// The `cp.async` copies that a group has in flight.
///
/// A copy happens as late as it may, at the wait that covers it. A kernel that lacks a wait then
/// reads stale data here, as it sometimes would on a GPU.
class AsyncCopies {
 public:
  /// The copies of one instruction, as offsets from two addresses.
  class Plan {
   public:
    Plan(LaneMask lanes, u32 bytes, const PerLane<s32>& to, const PerLane<s32>& from,
         const PerLane<u8>& bytes_read);

    LaneMask lanes() const { return lanes_; }
    /// Makes the copies of some of its lanes.
    void copy(std::byte* to, const std::byte* from, LaneMask lanes) const;

   private:
    /// What is not read is zeros.
    struct Run {
      s32 to;
      s32 from;
      u16 bytes_read;
      u16 bytes;
    };

    LaneMask lanes_;
    PerLane<Run> by_lane_{};
    /// The same, with neighbours joined.
    std::vector<Run> runs_;
    bool has_only_words_ = true;
  };

  /// The copies of one instruction.
  struct Batch {
    LaneMask lanes;
    u32 bytes = 0;
    bool is_whole = false;  ///< every lane reads as many bytes as it writes
    u32 commits_since = 0;
    u64 serial = 0;
    const Plan* plan = nullptr;  ///< if any, it counts from the first entries of the next two
    PerLane<std::byte*> to;
    PerLane<std::byte*> from;
    PerLane<u8> bytes_read;  ///< the rest are zeros
  };

  /// A new batch for the caller to fill in.
  Batch& start();
  /// The plan must outlive the copies.
  void start(const Plan& plan, std::byte* to, std::byte* from);
  /// Whether so many more can be started, and committed by one set of lanes, with none made to
  /// finish early.
  bool has_room_for(std::size_t batches) const;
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
