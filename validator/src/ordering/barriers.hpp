// Block barriers, the cluster barrier and mbarriers: when each opens, and what that orders.
//
// Each works without an Order too, and then only counts.
#pragma once

#include <optional>

#include "ordering/order.hpp"

namespace ptxgen::validator {

/// The numbered barriers of one block. They count warps, as a GPU's do.
class Barriers {
 public:
  static constexpr u32 kCount = 16;

  struct Arrival {
    Lanes lanes;                 ///< all the live lanes of a warp
    std::optional<u32> warps{};  ///< how many open the barrier; without it, all that live
    bool waits = true;           ///< `.sync` or `.red`, not `.arrive`
    u32 ayes = 0;                ///< the lanes whose predicate in a `.red` is true
  };
  struct Tally {
    u32 threads = 0;
    u32 ayes = 0;
  };

  explicit Barriers(u32 warps = 0, Order* order = nullptr)
      : order_(order), warps_(warps), live_warps_(warps) {}

  /// How often the barrier has opened. Whoever waits, waits for this to change.
  u64 phase(u32 barrier) const { return states_[barrier].phase; }
  /// The votes of the phase that ended last.
  Tally tally(u32 barrier) const { return states_[barrier].last; }
  u32 arrived_warps(u32 barrier) const { return states_[barrier].arrived; }
  u32 expected_warps(u32 barrier) const;

  /// Turns to a fresh block of the same size.
  void restart();
  void arrive(u32 barrier, const Arrival& arrival);
  /// Several warps at once, at a barrier for the whole block. Only without an Order or a vote.
  void arrive_plainly(u32 barrier, u32 warps);
  /// Lanes exit. What they did precedes every later barrier that is for the whole block.
  void retire(Lanes lanes, bool is_last_of_warp);

 private:
  struct State {
    u32 arrived = 0;
    u32 expected = 0;
    u32 passers = 0;  ///< a mask of the warps that arrived without waiting
    u32 exited = 0;   ///< how many of those have exited since
    u64 phase = 0;
    Tally current;
    Tally last;
    Clock clock;
    std::vector<Lanes> waiting;
  };

  void open_if_full(u32 barrier);

  Order* order_;
  u32 warps_;
  u32 live_warps_;
  u32 used_ = 0;  ///< no barrier from this one on has been touched
  Clock departed_;
  std::array<State, kCount> states_{};
};

/// `barrier.cluster`, which counts the cluster's live threads.
class ClusterBarrier {
 public:
  ClusterBarrier(u32 warps, u32 threads, Order* order)
      : order_(order), live_(threads), arrived_(warps), may_wait_(warps) {}

  void arrive(const MemoryEffects& arrival, Lanes lanes);
  /// True, and the lanes acquire, if the phase in which they last arrived is over. A lane that
  /// has not arrived since its last wait waits for itself.
  bool try_wait(Lanes lanes);
  void retire(Lanes lanes);
  u32 missing_threads() const { return live_ - count_; }
  /// All that came before the arrivals of the phases that are over, even the relaxed ones.
  const Times& passed() const { return passed_; }

 private:
  void open_if_full();

  Order* order_;
  u32 live_;
  u32 count_ = 0;
  std::vector<u32> arrived_;   ///< each warp's lanes that have arrived in this phase
  std::vector<u32> may_wait_;  ///< and those that have arrived since their last wait
  Clock arriving_;
  Clock completed_;
  Clock passing_;
  Times passed_;
};

/// An mbarrier object. A phase ends when no arrival and no byte is pending.
class Mbarrier {
 public:
  /// The most arrivals, or bytes, that a phase can await.
  static constexpr u32 kMaxCount = (1U << 20) - 1;

  /// What one thread's instruction adds to the counts.
  struct Counts {
    /// `operand` is the instruction's count, of bytes or else of arrivals, or 1 if it has none.
    Counts(const MemoryEffects& effects, u32 operand);

    u32 arrivals;
    s64 bytes;  ///< that are expected, or if negative, complete
    bool drops;
  };

  /// It is at an offset in the shared memory of the block of that rank.
  Mbarrier(u32 count, u32 block, u32 offset, Order* order);

  /// How many phases are over. An arrival's token is the phase that it saw.
  u64 phase() const { return phase_; }
  bool has_passed_parity(u64 parity) const { return ((phase_ ^ parity) & 1) != 0; }
  u32 count() const { return count_; }
  s64 pending_arrivals() const { return arrivals_; }
  /// Negative while bytes have landed that nobody has announced.
  s64 pending_bytes() const { return bytes_; }

  // Ordering. A release comes before its arrival, an acquire after a wait that succeeded.

  void release(const MemoryEffects& arrival, Lanes lanes);
  /// For `cp.async.mbarrier.arrive` and `tcgen05.commit`: the lanes' work so far in that queue is
  /// over when this phase is.
  void release_issued(Queue queue, Lanes lanes);
  void acquire(const MemoryEffects& wait, Lanes lanes) const;
  /// The deed of a bulk copy that is over when this phase is.
  Deed transfer() const {
    return reporting_ != nullptr ? Deed{reporting_->agent, reporting_->time, false} : Deed{};
  }

  // Counting.

  void add(const Counts& counts);
  void arrive(u32 arrivals = 1);
  /// Awaits more arrivals in this phase.
  void raise_pending(u32 arrivals) { arrivals_ += arrivals; }
  void expect_bytes(s64 bytes);
  void complete_bytes(s64 bytes) { expect_bytes(-bytes); }

 private:
  /// What has been released to a phase, by this block and by others.
  struct Released {
    Clock near;
    Clock far;
  };

  void advance_if_done();

  Order* order_;
  u32 block_;
  Order::Reporting* reporting_;
  u32 count_;
  s64 arrivals_;
  s64 bytes_ = 0;
  u64 phase_ = 0;
  Released arriving_;
  Released completed_;
};

}  // namespace ptxgen::validator
