#pragma once

#include <deque>

#include "cpu/inspect/reports.hpp"
#include "cpu/steps/addressing.hpp"
#include "cpu/steps/registers.hpp"
#include "ordering/mma_operands.hpp"
#include "ordering/shadow.hpp"

namespace ptxgen::cpu {

/// Holds one cluster's accesses against the ordering model. Each check throws the KernelFault of
/// what it finds. Every group that it is shown is one warp.
class Sanitizer {
 public:
  Sanitizer(const Job& job, Inquiry& inquiry);

  /// Turns to the cluster of a given rank in the grid.
  void restart(u64 rank);
  /// Due when all its threads have exited.
  void finish();
  validator::Order& order() { return order_; }
  validator::Guests& guests() { return guests_; }
  bool is_disabled(std::string_view rule) const {
    return std::find(disabled_.begin(), disabled_.end(), rule) != disabled_.end();
  }

  // Registers.

  /// Whether steps that only compute, with no register of `wgmma`, can go unseen.
  bool is_at_ease(const Group& group) { return warp_of(group).doubts.is_empty(); }
  /// Due before each step. `lanes` have come to it, and the guard holds in `active`.
  void check_registers(const Step& step, Group& group, LaneMask lanes, LaneMask active) {
    if (step.mma_use != 0 && active) check_mma_registers(step, group, active);
    if (Doubts& doubts = warp_of(group).doubts; !doubts.is_empty())
      judge(doubts.follow(step, group, lanes));
  }
  /// Due again before one that waited for other lanes.
  void check_meeting(std::span<const Party> parties, const Group& group);
  void finish_jump(const Group& group) { warp_of(group).doubts.finish_jump(group); }
  void fence_mma_registers(const Group& group) { warp_of(group).mma_registers.fence(); }

  // Memory.

  /// An access that is about to happen.
  void check(const Touch& touch, Group& group);
  /// Due after each step that needs a whole warp.
  void finish_warp_access(const Step& step, Group& group);
  /// To be held from before a strong access until synchronize() has followed it.
  std::unique_lock<std::mutex> take_turn(const Step& step);
  void synchronize(const Step& step, Group& group, LaneMask lanes,
                   const PerLane<std::byte*>& places);
  void note_grid_control(const Step& step, const Group& group, LaneMask lanes);
  /// A warp arrives at a barrier, perhaps from several steps.
  void check_barrier(std::span<const Party> parties, Group& group, u32 barrier,
                     bool is_for_whole_block);

  /// A warp executes a `wgmma` instruction, which the rest of its warpgroup must execute too.
  void check_in_step(const Step& step, Group& group);

  // Asynchronous work is checked when it is issued.

  /// Due before a `cp.async` locates its source and then its destination.
  void begin_copies(const Step& step, Group& group, const AsyncCopies::Batch& batch);
  void check_range(const Step& step, Group& group, unsigned lane, validator::Deed deed,
                   std::byte* place, u32 bytes, Access access);
  /// Whether the ranges that a bulk load has just read have unwritten bytes. If so, carry_copy()
  /// must follow for each piece, and then finish_copy().
  bool has_copied_padding() const { return !copied_padding_.empty(); }
  void carry_copy(Group& group, const std::byte* to, const std::byte* from, u32 bytes);
  void finish_copy() { copied_padding_.clear(); }
  /// TMA reads its tensor map from global memory.
  void check_map(const Step& step, Group& group, unsigned lane, std::byte* place, u32 bytes);
  /// A copy reports to the mbarrier at an offset in some block.
  void check_bell(const Step& step, Group& group, unsigned lane, u32 rank, u32 offset);
  validator::Deed begin_product(const Step& step, Group& group);
  /// A product reads 16 bytes at each of up to 32 offsets in shared memory.
  void check_lines(const Step& step, Group& group, validator::Deed deed,
                   std::span<const u32> offsets);
  bool has_padding() const { return !padding_.empty(); }
  /// Passes the unwritten bytes of one tile of a product's A or B on to its accumulators. For A,
  /// `tile` counts the warp's two.
  void carry_tile(const Step& step, const Group& group, Doubts::Operand operand, u32 tile,
                  const validator::MatrixDescriptor::Lines& lines, bool is_transposed);

 private:
  struct Warp {
    Doubts doubts;
    validator::MmaRegisters mma_registers;
    /// The `wgmma` instructions that other warps of its warpgroup have executed, and it has not
    /// yet, each with a thread that did.
    std::deque<std::pair<const Step*, u32>> owed;
  };
  /// How a block has used `griddepcontrol`.
  struct GridControl {
    bool has_waited = false;
    bool triggers_first = false;  ///< it lets dependents begin before it has waited
  };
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

  u32 site_of(const Step& step) const { return job_.code.site_of(step); }
  Warp& warp_of(const Group& group) { return warps_[group.thread_of(0) / kWarpLanes]; }
  /// What the lanes of a store write, `bytes` apart; null if that cannot be told beforehand.
  const std::byte* values_of(const Touch& touch, const Group& group);
  void check_mma_registers(const Step& step, const Group& group, LaneMask lanes);
  void check_shared(const Touch& touch, Group& group, validator::Manner manner,
                    validator::Deed deed);
  void check_address(const Touch& touch, const Group& group, const u32* offsets) const;
  void check_array(const Step& step, const Address& address, const Group& group, unsigned lane,
                   u32 offset, u32 bytes, Access access) const;
  void touch_shared(u32 host, const validator::Access& access);
  void touch_global(const GlobalShadow::Access& access, const Group& group);
  void note_copied(const Suspicion& unwritten);
  void carry_padding(u32 host, const validator::Access& access);
  void find_unwritten(const GlobalShadow::Access& access, const Group& group);

  /// Reports the conflicts that have been found, but for those of loads, which are followed.
  /// `start_of` gives each lane's offset or address.
  template <class StartOf>
  void weigh(u32 site, validator::Lanes lanes, u32 bytes, std::optional<u32> host,
             StartOf start_of);
  bool is_wanted(const Suspicion& suspicion) const;
  void judge(const std::optional<Doubts::Use>& use) const {
    if (use) reporter_.report(*use->cause, &*use);
  }

  const Job& job_;
  Inquiry& inquiry_;
  Reporter reporter_;
  std::vector<std::string_view> disabled_;
  validator::Order order_;
  std::vector<validator::Shadow> shared_;  ///< by block
  GlobalShadow::Visitor global_;
  validator::Flags flags_;
  validator::Guests guests_;
  std::vector<Warp> warps_;
  std::vector<GridControl> grid_controls_;                                      ///< by block
  std::vector<std::array<Gathering, validator::Barriers::kCount>> gatherings_;  ///< by block
  std::vector<validator::Conflict> conflicts_;
  /// Unwritten bits that stores and bulk loads have carried, by shared address.
  std::map<u64, Doubt> padding_;
  std::map<u64, Doubts::Cause> copied_padding_;  ///< by global address

  const AsyncCopies::Batch* copies_ = nullptr;
  validator::Deed copies_deed_;
  bool is_in_warp_access_ = false;
  std::vector<WarpStore> warp_stores_;
  std::array<std::byte, kWarpLanes * sizeof(VectorBytes)> values_{};
};

}  // namespace ptxgen::cpu
