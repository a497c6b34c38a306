#pragma once

#include <map>
#include <unordered_map>

#include "cpu/group.hpp"
#include "cpu/inspect/inquiry.hpp"

namespace ptxgen::cpu {

/// Follows, through one warp's registers and local memory, the bits that racing or uninitialised
/// loads gave.
///
/// Sound code loads such bits and discards them: padding, a spare lane's element, the key past the
/// end of a merge. They are a fault only once they reach a store, an address or a branch.
class Doubts {
 public:
  using Cause = std::shared_ptr<const Suspicion>;

  struct Use {
    Cause cause;
    const Step* step;
    const char* how;  ///< "is stored", and the like
  };

  /// Whether what a step loads can be followed.
  static bool can_follow(const Step& step);

  bool is_empty() const { return registers_.empty() && local_bytes_.empty(); }
  void clear();

  /// A load is about to give a lane doubtful bytes, counted from the lane's address. A register
  /// keeps the first cause that it is given.
  void add(const Step& load, unsigned lane, u32 first_byte, u32 bytes, const Cause& cause);
  /// Due before lanes come to a step, whatever its guard. It leaves a shuffle or a vote, and a
  /// matrix instruction, until all their lanes have met.
  std::optional<Use> follow(const Step& step, Group& group, LaneMask lanes);
  /// Due before those.
  std::optional<Use> follow(std::span<const Party> parties, const Group& group);

 private:
  struct Doubt {
    u64 bits = 0;
    Cause cause{};

    explicit operator bool() const { return bits != 0; }
    /// Makes every bit doubtful if any of another's is.
    void absorb(const Doubt& other) {
      if (other) *this = {~u64{0}, other.cause};
    }
  };
  struct Register {
    u32 lanes = 0;
    validator::PerLane<Doubt> doubts{};
  };
  /// What a step's results are to be, by result and then by lane.
  using Results = std::vector<validator::PerLane<Doubt>>;

  u32 lanes_of(Slot slot) const;
  Doubt of(Slot slot, unsigned lane) const;
  void set(Slot slot, unsigned lane, Doubt doubt);
  void raise(Slot slot, unsigned lane, u64 bits, const Cause& cause);
  void forget(Slot slot, u32 lanes);
  /// Sets the results, and forgets the sources that are dead.
  void finish(const Step& step, u32 lanes, const Results& results = {});
  std::optional<Use> find_use(const Step& step, std::span<const Slot> slots, u32 lanes,
                              const char* how) const;

  void compute(const Step& step, const Group& group, unsigned lane, Results& results) const;
  Doubt through_bit_operation(const Step& step, const Group& group, unsigned lane) const;
  /// Returns the lanes whose access is to local memory.
  u32 move_locally(const Step& step, const Group& group, u32 lanes, Results& results);
  std::optional<Use> follow_call(const Step& step, Group& group, u32 lanes);
  Results multiply(const Step& step) const;

  std::unordered_map<u32, Register> registers_;            ///< by the slot's offset
  std::map<std::pair<unsigned, u64>, Doubt> local_bytes_;  ///< by lane and address
};

}  // namespace ptxgen::cpu
