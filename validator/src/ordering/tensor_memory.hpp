#pragma once

#include <deque>
#include <map>

#include "ordering/tensor_operands.hpp"

namespace ptxgen::validator {

/// Which columns of its tensor memory each block of a cluster holds, and who has used them.
///
/// It holds no values. Without an Order it only keeps the allocations.
class TensorMemory {
 public:
  /// A thread, by its number across the cluster, at the caller's number for an instruction.
  struct Party {
    u32 site = 0;
    u32 thread = 0;
  };
  struct Misuse {
    enum class Kind : std::uint8_t {
      NoPeer,        ///< `.cta_group::2` in a block that is in no pair
      Count,         ///< of the columns to allocate or free
      Relinquished,  ///< by the other party
      Exhausted,
      Mismatched,   ///< with what the other party, of its peer, has done for the pair
      Unallocated,  ///< the other party, if there is one, freed them
      Leak,
      Unmatched,  ///< only one block of a pair allocates or frees
      // The rest need an Order.
      Late,  ///< it waits until the other party has passed, which may be waiting for it
      ForeignLanes,
      Unwritten,  ///< an MMA adds to what nobody has written
      NoWait,     ///< for the other party's work
      NoBarrier,
    };

    Kind kind;
    Party party;
    std::optional<Party> other{};
    u32 first = 0;  ///< of the columns; for ForeignLanes, of the lanes
    u32 end = 0;
  };
  using Verdict = std::optional<Misuse>;

  TensorMemory(u32 blocks, u32 warps_per_block, Order* order)
      : order_(order), warps_per_block_(warps_per_block), blocks_(blocks) {}

  void restart();

  // The first block of a pair to come to one of these acts for both, since it may not wait.

  Verdict allocate(Party party, u32 columns, bool is_paired, u32& address);
  Verdict free(Party party, u32 address, u32 columns, bool is_paired);
  void relinquish(Party party) { blocks_[rank_of(party)].relinquisher = party; }

  /// The deed of work that joins a queue. Only with an Order.
  Deed issue(Queue queue, Lanes lanes);
  /// The footprint must have no objection.
  Verdict use(Party party, const Footprint& footprint, Queue queue, Deed deed);
  /// Due once all threads have exited.
  Verdict find_leak() const;

 private:
  static constexpr u32 kUnitColumns = 32;

  struct Mark {
    Party party;
    Queue queue = Queue::None;
    Deed deed;
    Time issued = 0;  ///< by its thread's own clock
  };
  /// Columns of one band that have so far been used only together.
  struct Run {
    std::optional<Mark> write;
    std::vector<Mark> reads;  ///< the latest of each agent since
  };
  /// By their first columns.
  using Runs = std::map<u32, Run>;
  struct Unit {
    bool is_held = false;
    std::optional<Party> last;  ///< who allocated it, or freed it
  };
  /// An allocation, or its end, that one block has carried out for its pair.
  struct Change {
    Party party;
    u32 first = 0;
    u32 columns = 0;
    bool is_held = false;
    Time time = 0;
  };
  struct Block {
    std::array<Unit, kTensorColumns / kUnitColumns> units{};
    std::optional<Party> relinquisher;
    std::deque<Change> owed;  ///< its peer's, which it has yet to come to
    std::array<Runs, kTensorLanes / kBandLanes> bands;
  };

  u32 rank_of(Party party) const { return party.thread / kWarpLanes / warps_per_block_; }
  /// Empty if there is no such pair.
  std::span<Block> blocks_of(Party party, bool is_paired);
  /// The peer's next change, if that has come first; else null.
  const Change* owed_by(Party party, bool is_paired) const;
  /// Takes up that change, which must be the same as this.
  Verdict catch_up(const Change& change);
  void carry_out(Change change, bool is_paired);
  static Verdict check_held(const Block& block, Party party, u32 first, u32 end);
  bool precedes(const Mark& earlier, const Mark& later) const;
  Verdict visit(Runs& runs, const Patch& patch, const Mark& mark) const;

  Order* order_;
  u32 warps_per_block_;
  std::vector<Block> blocks_;
  bool is_used_ = false;
};

}  // namespace ptxgen::validator
