#pragma once

#include <map>
#include <unordered_map>

#include "cpu/group.hpp"
#include "cpu/inspect/inquiry.hpp"

namespace ptxgen::cpu {

/// The bits of a register or a byte that a racing or uninitialised load has decided.
struct Doubt {
  u64 bits = 0;
  std::shared_ptr<const Suspicion> cause{};

  explicit operator bool() const { return bits != 0; }
  /// Makes every bit doubtful if any of another's is.
  void absorb(const Doubt& other) {
    if (other) *this = {~u64{0}, other.cause};
  }
};

/// Follows, through one warp's registers and local memory, the bits that racing or uninitialised
/// loads gave.
///
/// Sound code loads such bits and discards them: padding, a spare lane's element, the key past the
/// end of a merge. They are a fault only once they reach a store, an address or a branch.
/// A branch whose sides only compute is no more than a `selp`, and makes their results doubtful.
class Doubts {
 public:
  using Cause = std::shared_ptr<const Suspicion>;

  enum class Operand : u8 { A, B };

  struct Use {
    Cause cause;
    const Step* step;
    const char* how;  ///< "is stored", and the like
  };

  /// Whether what a step loads can be followed.
  static bool can_follow(const Step& step);

  bool is_empty() const { return registers_.empty() && local_bytes_.empty() && choosing_ == 0; }
  void clear();

  /// A load is about to give a lane a doubtful byte, counted from the lane's address. A register
  /// keeps the first cause that it is given.
  void add(const Step& load, unsigned lane, u32 byte, const Doubt& doubt);
  /// A `wgmma` has read doubtful bits in one of the warp's 16 rows of A, or in a column of B.
  void add_to_product(const Step& wgmma, Operand operand, u32 position, const Doubt& doubt);
  /// The unwritten bytes, by shared address, that the latest store took along as padding.
  bool has_stored() const { return !stored_.empty(); }
  std::vector<std::pair<u64, Doubt>> take_stored() { return std::exchange(stored_, {}); }

  /// Due before lanes come to a step, whatever its guard. It leaves a shuffle or a vote, and a
  /// matrix instruction, until all their lanes have met.
  std::optional<Use> follow(const Step& step, Group& group, LaneMask lanes);
  /// Due before those.
  std::optional<Use> follow(std::span<const Party> parties, const Group& group);

  /// Due after a call or a return.
  void finish_jump(const Group& group);

 private:
  static constexpr const char* kDecides = "decides a branch";

  struct Register {
    u32 lanes = 0;
    validator::PerLane<Doubt> doubts{};
  };
  /// An argument or a result on its way.
  struct Passing {
    unsigned lane;
    Place to;
    std::vector<Doubt> bytes{};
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

  /// Lets lanes pass a branch unwatched until its sides meet. False if those do more than compute.
  bool begin_choice(std::span<const Step> steps, u32 branch, u32 lanes);

  // arithmetic.cpp
  static bool is_computed_by_warp(const Step& step);
  void compute(const Step& step, const Group& group, unsigned lane, Results& results) const;
  Doubt through_bit_operation(const Step& step, const Group& group, unsigned lane) const;
  Results multiply(const Step& step) const;

  // memory.cpp
  Doubt byte_of(Slot slot, unsigned lane, u32 byte) const;
  Doubt byte_of(const Place& place, const Group& group, unsigned lane, u32 byte) const;
  void set_local(unsigned lane, u64 address, const Doubt& doubt);
  void load_locally(const Step& step, const Group& group, u32 lanes);
  /// Returns the lanes whose store is no use: it is to local memory, or else to shared memory with
  /// only some bits unwritten, as of a padded struct or a bit field.
  u32 carry_store(const Step& step, const Group& group, u32 lanes);
  std::optional<Use> begin_jump(const Step& step, Group& group, u32 lanes);

  std::unordered_map<u32, Register> registers_;            ///< by the slot's offset
  std::map<std::pair<unsigned, u64>, Doubt> local_bytes_;  ///< by lane and address
  std::vector<std::pair<u64, Doubt>> stored_;
  std::vector<Passing> passing_;
  u32 choosing_ = 0;  ///< the lanes that a doubtful branch has sent one way or the other
  validator::PerLane<u32> ends_of_choices_{};
};

}  // namespace ptxgen::cpu
