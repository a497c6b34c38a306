#pragma once

#include <span>

#include "ordering/order.hpp"

namespace ptxgen::validator {

/// What one instruction does with registers, by the caller's numbers.
struct RegisterUse {
  enum class Role : std::uint8_t {
    Other,
    /// Compilers emit moves where paths join, and ptxas removes them. So a move is no use of its
    /// source, and its result is only as ready as that is.
    Move,
    Mma,  ///< it reads A, and writes its accumulators
  };

  static Role role_of(isa::Op op) {
    return op == isa::Op::Mov ? Role::Move : op == isa::Op::Wgmma ? Role::Mma : Role::Other;
  }
  bool is_empty() const { return reads.empty() && writes.empty(); }

  Role role = Role::Other;
  std::vector<u32> reads{};
  std::vector<u32> writes{};
};

/// Leaves in a function's uses only the registers of `wgmma`, and those that moves connect with
/// them. The registers are numbered below `count`.
void keep_mma_registers(std::span<RegisterUse> uses, std::size_t count);

/// The registers that one warp's `wgmma` may still be using, and those that it may not use yet.
class MmaRegisters {
 public:
  struct Hazard {
    enum class Kind : std::uint8_t { ReadsAccumulator, WritesAccumulator, WritesOperand, Unfenced };

    Kind kind;
    u32 reg;
    /// Of the `wgmma` in flight. For Unfenced, of the access that came after the last fence; or of
    /// the `wgmma` itself, if there has been no fence.
    u32 site;
  };

  /// Forgets everything. The registers are numbered below `count`.
  void restart(std::size_t count);
  /// `wgmma.fence`.
  void fence() { ++fences_; }
  /// Due before the instruction issues anything. Returns the first hazard.
  std::optional<Hazard> use(const RegisterUse& use, u32 site, const Order& order, Lanes lanes);

 private:
  /// A `wgmma` that may be in flight, or an access that may lack a fence.
  struct Event {
    Time time = 0;  ///< for an access, one more than the fences before it
    u32 site = 0;

    auto operator<=>(const Event&) const = default;
  };
  struct State {
    Event result{};  ///< the `wgmma` whose result it is to hold
    bool is_copy = false;
    Event reader{};  ///< the `wgmma` that has it in A
    Event access{};
  };

  std::optional<Hazard> issue(const RegisterUse& use, Event mma);

  std::vector<State> states_;
  Time fences_ = 0;
};

}  // namespace ptxgen::validator
