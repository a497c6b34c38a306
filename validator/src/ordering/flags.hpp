// The order that threads make through strong accesses: PTX's release and acquire patterns.
#pragma once

#include <functional>
#include <unordered_map>

#include "ordering/order.hpp"

namespace ptxgen::validator {

/// What a strong read of one location finds released: the release of the last store to it, and of
/// each atomic update since.
class ReleaseSequence {
 public:
  using Release = std::shared_ptr<const Clock>;

  const std::vector<Release>& releases() const { return releases_; }
  void add(const Release& release);
  /// A store ends the sequence, unless its thread made the last release.
  void note_writer(u64 thread, AccessKind kind);

 private:
  std::vector<Release> releases_;
  u64 writer_ = 0;
};

/// By location.
using ReleaseSequences = std::unordered_map<u64, ReleaseSequence>;

/// One cluster's releases and acquires, location by location.
class Flags {
 public:
  /// `of_device` is shared by all clusters; only one may use it at a time. It may be null.
  Flags(Order& order, ReleaseSequences* of_device)
      : order_(order), of_device_(of_device), of_blocks_(order.blocks()) {}

  void restart();
  /// Whether nothing has been released within the cluster.
  bool is_empty() const {
    return std::all_of(of_blocks_.begin(), of_blocks_.end(), std::mem_fn(&ReleaseSequences::empty));
  }
  /// A strong access. `places` are by lane, and name locations by any numbers that the caller
  /// likes.
  void access(const MemoryEffects& effects, Lanes lanes, const u64* places, bool is_global);

 private:
  void write(const MemoryEffects& effects, Lanes lanes, const u64* places, bool is_global);
  void read(const MemoryEffects& effects, Lanes lanes, const u64* places, bool is_global);
  /// Those that a warp's accesses use at a distance; null if there is no such distance.
  ReleaseSequences* sequences_at(Scope distance, u32 warp, bool is_global);
  /// Null if the write releases nothing that far.
  ReleaseSequence::Release release_of(const MemoryEffects& effects, Lanes lanes, Scope distance);

  Order& order_;
  ReleaseSequences* of_device_;
  ReleaseSequences of_cluster_;
  std::vector<ReleaseSequences> of_blocks_;
  Clock scratch_;
};

}  // namespace ptxgen::validator
