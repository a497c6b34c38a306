#pragma once

#include "cpu/inspect/flags.hpp"
#include "cpu/inspect/global_shadow.hpp"
#include "cpu/steps/addressing.hpp"
#include "cpu/steps/registers.hpp"

namespace ptxgen::cpu {

/// Holds one cluster's accesses against the ordering model. Each check throws the KernelFault of
/// what it finds. Every group that it is shown is one warp.
class Sanitizer {
 public:
  Sanitizer(const Job& job, GlobalShadow& shadow);

  /// Turns to the cluster of a given rank in the grid.
  void restart(u64 cluster);
  validator::Order& order() { return order_; }

  /// An access that is about to happen.
  void check(const Touch& touch, Group& group);
  /// Due after each step that needs a whole warp.
  void finish_warp_access(const Step& step, Group& group);
  /// Due after an atomic access has read.
  void acquire(Group& group, LaneMask lanes, const PerLane<std::byte*>& places);
  void fence(const Step& step, Group& group, LaneMask lanes);
  /// A warp arrives at a barrier, perhaps from several steps.
  void check_barrier(std::span<const Party> parties, Group& group, u32 barrier,
                     bool is_for_whole_block);

  // Asynchronous work is checked when it is issued.

  /// Due before a `cp.async` locates its source and then its destination.
  void begin_copies(Group& group, const AsyncCopies::Batch& batch);
  void check_range(const Step& step, Group& group, unsigned lane, validator::Deed deed,
                   std::byte* place, u32 bytes, Access access);
  validator::Deed begin_product(Group& group);
  /// A product reads 16 bytes at each of up to 32 offsets in shared memory.
  void check_lines(const Step& step, Group& group, validator::Deed deed,
                   std::span<const u32> offsets);
  void check_accumulators(const Step& step, Group& group, LaneMask lanes) const;

 private:
  using Kind = validator::Access::Kind;

  /// A store by a whole warp, whose values show only once it has happened.
  struct WarpStore {
    Block* block;
    u32 lanes;
    u32 bytes;
    validator::PerLane<u32> offsets;
    validator::PerLane<VectorBytes> before;
  };
  /// Where the warps that wait at a barrier came from.
  struct Gathering {
    const Step* step = nullptr;
    u64 phase = 0;
    u32 thread = 0;
  };

  u32 site_of(const Step& step) const { return static_cast<u32>(&step - job_.code.steps.data()); }
  Kind kind_of(const Touch& touch) const;
  /// What the lanes of a store write, `bytes` apart; null if that cannot be told beforehand.
  const std::byte* values_of(const Touch& touch, const Group& group);
  void check_shared(const Touch& touch, Group& group, Kind kind, validator::Deed deed);
  void check_address(const Touch& touch, const Group& group, const u32* offsets) const;
  void touch_shared(Block& block, const validator::Access& access, const Group& group);
  void touch_global(const GlobalShadow::Access& access, const Group& group);
  void check_written(const GlobalShadow::Access& access, const Group& group);

  // reports.cpp
  [[noreturn]] void report(const validator::Conflict& conflict, const Block& block,
                           const Group& group) const;
  [[noreturn]] void report(const GlobalShadow::Conflict& conflict,
                           const GlobalShadow::Access& access, const Group& group) const;
  /// "thread (x,y,z)", with its block unless that is the group's.
  std::string name_of(u32 thread, u64 cluster, const Group& group) const;
  std::string name_shared_place(u32 offset) const;
  std::string name_global_place(const std::byte* place) const;

  const Job& job_;
  bool finds_unwritten_ = true;
  bool finds_shared_races_ = true;
  bool finds_global_races_ = true;
  u64 cluster_ = 0;
  validator::Order order_;
  std::vector<validator::Shadow> shared_;  ///< by block
  GlobalShadow::Visitor global_;
  Flags flags_;
  std::vector<std::array<Gathering, validator::Barriers::kCount>> gatherings_;  ///< by block

  const AsyncCopies::Batch* copies_ = nullptr;
  validator::Deed copies_deed_;
  bool is_in_warp_access_ = false;
  std::vector<WarpStore> warp_stores_;
  std::array<std::byte, kWarpLanes * sizeof(VectorBytes)> values_{};
};

}  // namespace ptxgen::cpu
