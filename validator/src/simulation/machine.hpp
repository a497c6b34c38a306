#pragma once

#include <map>

#include "ordering/flags.hpp"
#include "ordering/guests.hpp"
#include "ordering/shadow.hpp"
#include "ordering/tensor_memory.hpp"
#include "rules/remedies.hpp"
#include "simulation/outcome.hpp"

namespace ptxgen::validator {

/// What the trials of one entry and one shape have in common.
struct Setting {
  const Facts& facts;
  const Slice& slice;
  Shape shape;
  std::optional<u64> dynamic_shared_bytes;
  /// The bytes that each tensor map's copies move, by its address. PTX does not say, so they are
  /// inferred from what mbarriers expect, and kept for later trials.
  std::map<u64, u32>& box_bytes;
  u64 patience;  ///< the work for each warp that may pass with no new step reached
  u64 budget;    ///< the work that may be done in all
};

/// A thread, by its number across the cluster, at a step.
struct Sighting {
  u32 step = kNone;
  u32 thread = 0;
};

/// Runs one cluster through one trial, a warp at a time, under the ordering model.
///
/// Values are concrete, so every path taken is one that some input takes. A race is found from
/// what orders the accesses, not from how they happened to interleave, so one schedule will do.
class Machine {
 public:
  Machine(const Setting& setting, const Trial& trial);

  /// Whether the cluster's registers and shared memory are within what a machine can keep.
  static bool can_hold(const Facts& facts, const Shape& shape);
  Outcome run() &&;

 private:
  /// The lanes of a warp that stand at one step.
  struct Path {
    enum class State : std::uint8_t { Ready, Paused, AwaitsWarp, AwaitsBarrier };

    u32 pc = 0;
    u32 lanes = 0;
    State state = State::Ready;
    u32 barrier = 0;
    u64 phase = 0;
  };
  struct Visits {
    u32 lanes = 0;
    u32 count = 0;
    u32 highest_offset = 0;
  };
  /// What a thread has done since its last block barrier. The numbers are steps, or kNone.
  struct Trail {
    u32 barrier = kNone;
    u32 test = kNone;  ///< the latest of each
    u32 store = kNone;
    u32 shared_access = kNone;
    u32 own_fork = kNone;     ///< its latest fork, if data of its own decided it
    bool has_stored = false;  ///< to shared memory

    bool operator==(const Trail&) const = default;
  };
  /// A thread that never comes to a barrier at which another waits.
  struct Skip {
    Sighting waiter;
    Sighting skipper;  ///< at the fork if its own data sent it away, or else beyond the barrier
    bool is_by_own_data;
  };
  struct Warp {
    u32 index = 0;  ///< across the cluster
    u32 rank = 0;   ///< of its block
    u32 live = 0;
    std::vector<Path> paths;
    std::vector<Value> registers;
    std::vector<Visits> visits;
    Memory local;
    PerLane<u64> stack_top;  ///< where the next `alloca` goes
    PerLane<Trail> trails{};
    /// Each lane's latest store to shared memory: its step and its offset.
    PerLane<std::optional<std::pair<u32, u32>>> last_stores{};
    /// By array, how much the warp's tallies have stored since it last synchronised.
    std::map<u32, s64> tallied_bytes;
    /// The lanes that have tested data since the warp's last block barrier.
    u32 steered_by_data = 0;
    /// For each barrier, one more than the phase in which the warp last arrived without waiting.
    std::array<u64, Barriers::kCount> arrived_in{};
    u32 register_count = 0;
    MmaRegisters mma_registers;
    /// The last wait that failed, and on which mbarrier.
    u32 polled_step = kNone;
    u32 polled_offset = 0;
  };

  struct Block {
    /// Who arrived at a barrier with a count, and when: in this phase, and in the one before.
    struct Roster {
      std::vector<std::pair<Time, Sighting>> now;
      std::vector<std::pair<Time, Sighting>> before;
    };
    struct Waiter {
      Sighting where;
      u64 phase = 0;
      bool has_stored = false;
    };

    Barriers barriers;
    std::array<Roster, Barriers::kCount> rosters{};
    /// For each barrier, the first to arrive at one that needs the whole block.
    std::array<Waiter, Barriers::kCount> first_arrivals{};
    /// The distinct trails of the threads that have exited, each with one such thread.
    std::vector<std::pair<Trail, u32>> exits{};
    std::optional<Skip> skip{};  ///< the first that has done no harm yet
    /// The offsets that threads refilled at each turn of a loop, until they exited.
    std::set<u32> abandoned{};
  };
  /// A tensor copy that has not landed, since nobody knows how many bytes it counts for.
  struct Unsized {
    u32 step;
    u32 thread;
    u64 map;
    u32 offset;
    u32 room;  ///< to the end of its array
    u64 sequence;
  };
  struct MbarrierState {
    Mbarrier object;
    std::vector<Unsized> copies{};
    /// By warp, the last phase whose end it was too early for.
    std::map<u32, u64> missed{};
  };
  /// The lanes' addresses, sorted by space. Those outside their arrays are in none of the sets.
  struct Places {
    PerLane<u64> addresses{};
    PerLane<u32> offsets{};  ///< in the cluster's shared memory, or the warp's local memory
    Taints taints;
    u32 shared = 0;
    u32 local = 0;
    u32 parameter = 0;
    u32 global = 0;
  };
  struct Range {
    s64 first = 0;
    s64 end = 0;

    bool holds(s64 offset, u32 bytes) const { return offset >= first && offset + bytes <= end; }
  };
  using Parties = std::span<const Path>;
  /// What lanes do after a step: go on, let others run first, or try the same step again later.
  enum class Progress : std::uint8_t { Goes, Yields, Retries };

  // schedule.cpp: which lanes run next.
  void start_warp(u32 index);
  void run_warp(Warp& warp);
  void add(Warp& warp, Path path) const;
  void follow(Warp& warp, u32 pc, u32 lanes, u32 stop);
  void branch(Warp& warp, u32 pc, u32 lanes);
  void retire(Warp& warp, u32 lanes);

  Progress execute(Warp& warp, u32 pc, u32 lanes);
  void record(Warp& warp, u32 pc, u32 lanes);
  void meet_unknown(u32 pc);
  void end(Outcome::End how, u32 pc);
  void sum_up();

  // compute.cpp: registers.
  Value& value(Warp& warp, u32 reg) const { return warp.registers[setting_.slice.slot_of[reg]]; }
  u64 get(Warp& warp, const Operand& operand, u32 lane) const {
    return value(warp, operand.reg).bits[lane] ^ u64 { operand.negated };
  }
  u32 predicate(Warp& warp, const Operand& operand) const;
  Taints taints_of(Warp& warp, std::span<const Operand> operands) const;
  bool is_needed(u32 pc) const { return setting_.slice.needs[pc] != Slice::Need::None; }
  void compute(Warp& warp, u32 pc, u32 lanes);

  void invent(Warp& warp, u32 pc, u32 lanes);
  void exchange(Warp& warp, Parties parties);

  // meetings.cpp: warp and block barriers.
  static bool is_meeting(const Step& step);
  void hold_meetings(Warp& warp);
  u32 try_meeting(Warp& warp, const Step& step, u32 lane);
  u32 invited_by(Warp& warp, const Step& step, u32 lane) const;
  Path hold(Warp& warp, Parties parties);
  Path arrive_at_barrier(Warp& warp, Parties parties);
  void check_pairing(Warp& warp, const Path& party, u32 barrier);
  void leave_barrier(Warp& warp, const Path& path);
  bool set_register_count(Warp& warp, u32 pc);
  u32 registers_at_launch() const;

  // skips.cpp: threads that exit without coming to a barrier.
  void note_fork(Warp& warp, u32 pc, u32 lanes);
  void note_access(u32 pc, const Access& access, Taint taint, u32 unwritten_lanes);
  void note_exit(Warp& warp, u32 lane);
  void check_skipped_barriers(u32 rank);
  void judge_exit(Block& block, const Block::Waiter& waiter, const Trail& trail, u32 thread);

  // accesses.cpp: loads, stores and atomics.
  Places locate(Warp& warp, u32 pc, const Address& address, u32 lanes, u32 bytes, u32 alignment,
                const Taints& of_extent = {});
  Range bounds_of(u32 object) const;
  u32 object_at(u64 offset) const;
  void check_bounds(Warp& warp, u32 pc, const Address& address, Places& places, u32 bytes);
  void check_alignment(Warp& warp, u32 pc, const Places& places, u32 alignment);
  void touch(u32 pc, Access access, const Places& places);
  void weigh_conflict(u32 pc, const Access& access, Conflict conflict, Taint taint);
  bool expects_repeats(u32 pc, u32 offset) const;
  void access_memory(Warp& warp, u32 pc, u32 lanes);
  void load(Warp& warp, u32 pc, const Places& places, u32 lanes);
  u32 store(Warp& warp, u32 pc, const Places& places);
  void clear_range(Warp& warp, u32 pc, u32 lane);
  void move_stack(Warp& warp, u32 pc, u32 lanes);
  void update(Warp& warp, u32 pc, const Places& places, u32 lanes);
  void synchronize_through(Warp& warp, const Step& step, const Places& places);
  void measure_traffic(Warp& warp, u32 pc, const Places& places, u32 bytes);

  // copies.cpp: mbarriers and asynchronous copies.
  Progress use_mbarrier(Warp& warp, u32 pc, u32 lanes);
  void count_at_mbarrier(Warp& warp, u32 pc, u32 lanes, MbarrierState& state);
  bool comes_too_early(const Warp& warp, u32 lanes, MbarrierState& state);
  bool poll_mbarrier(Warp& warp, u32 pc, u32 lanes, u32 offset);
  MbarrierState* mbarrier_at(u32 offset);
  void copy_async(Warp& warp, u32 pc, u32 lanes);
  void copy_bulk(Warp& warp, u32 pc, u32 lane);
  Places locate_range(Warp& warp, u32 pc, const Address& address, u32 lane, u32 bytes,
                      u32 alignment);
  void deliver(Warp& warp, u32 pc, u32 lane, u32 bytes);
  u32 tensor_store_bytes(const Step& step) const;
  bool land_tensor_copies();
  void infer_box_bytes(const MbarrierState& state);

  // matrices.cpp: the tensor cores' use of shared memory.
  void move_tiles(Warp& warp, u32 pc, u32 lanes);
  void move_matrix(Warp& warp, u32 pc, u32 lanes);
  void multiply(Warp& warp, u32 pc, u32 lanes);
  bool has_warpgroup_issued(const Warp& warp) const;
  void watch_mma_registers(Warp& warp, u32 pc, u32 lanes);

  // tcgen05.cpp: tensor memory.
  void manage_tensor_memory(Warp& warp, u32 pc, u32 lanes);
  void use_tensor_memory(Warp& warp, u32 pc, u32 lanes);
  void commit_tensor_ops(Warp& warp, u32 pc, u32 lane);
  void weigh_misuse(const TensorMemory::Verdict& misuse, Taint taint);

  // witness.cpp: how each kind of trouble is put into words.
  const ir::Origin& origin_of(u32 pc) const { return steps_[pc].instruction->origin; }
  std::string name_thread(u32 thread) const;
  std::string name_place(u32 offset) const;
  /// Null if the trial has that suspicion, or enough of its rule; or else one for the caller to
  /// fill in.
  Suspicion* suspect(std::string_view rule, u32 pc, u32 other_pc = kNone, Taint taint = 0);
  void conclude(Suspicion& suspicion, std::string remedy) const;
  void note(std::string_view rule, u32 pc, std::string message);
  void warn(std::string_view rule, u32 pc, std::string message, std::string remedy);
  void report_conflict(const Conflict& conflict, Taint taint, Suspicion::Cause cause);
  void report_stray(u32 pc, u32 thread, u32 object, s64 offset, u32 bytes);
  void report_misalignment(u32 pc, u32 thread, u64 excess, u32 alignment, Taint taint);
  Suspicion* suspect_divergence(Sighting waiter, Sighting other, std::string_view what_other_does);
  Suspicion* suspect_skip(const Skip& skip);
  void report_divergence(Sighting waiter, Sighting other);
  void report_skip(const Skip& skip);
  void report_missed_store(const Skip& skip, Sighting reader, u32 offset);
  void report_words(const HazardWords& words, u32 pc, u32 other_pc, Taint taint = 0);
  void report_bytes(const Unsized& copy, const std::string& message);
  void report_late_visit(const Guests::Visit& visit);
  void report_second_arrival(Sighting arrival, u32 barrier);
  void report_loose_pairing(Sighting arrival, Sighting earlier, u32 barrier);
  void report_deadlock();
  std::string describe_wait(Warp& warp, const Path& path);

  /// Each block's shared memory begins at a multiple of this in the cluster's.
  static constexpr u32 kBlockStride = 1U << 19;

  const Setting& setting_;
  const Facts& facts_;
  const std::vector<Step>& steps_;
  Inputs inputs_;
  Outcome outcome_;
  u64 shared_limit_ = facts_.module.target.shared_bytes_per_block();
  bool has_ended_ = false;
  bool has_fence_ = false;
  bool has_stack_ = facts_.program.contains(isa::Op::Alloca);
  /// Nobody knows all that a tensor copy writes.
  bool sees_all_writes_ = !facts_.program.contains(isa::Op::CpAsyncBulkTensor);
  std::set<u32> own_forks_;  ///< those that a thread's own data has decided
  Taint doubts_ = 0;         ///< on every race from now on

  u32 warps_per_block_;
  std::vector<Warp> warps_;
  std::vector<Block> blocks_;
  Order order_;
  ClusterBarrier cluster_barrier_;
  Memory shared_;
  Shadow shadow_;
  std::vector<Conflict> conflicts_;
  Guests guests_{order_};
  std::map<u32, MbarrierState> mbarriers_;
  TensorMemory tensor_memory_{order_.blocks(), warps_per_block_, &order_};
  u32 cancellations_ = 0;
  Flags flags_{order_, nullptr};
  /// For each global buffer, the alignment that its uses so far ask of its pointer.
  struct Residue {
    u64 modulus = 1;
    u64 remainder = 0;
    Sighting witness;
  };
  std::map<u64, Residue> residues_;
  std::set<Suspicion::Key> suspected_;
  std::map<std::string_view, u32> suspected_of_;

  /// Counts whatever could let a waiting thread go on. When it stands still, all are stuck.
  u64 events_ = 0;
  u64 work_at_last_discovery_ = 0;
  int fuel_ = 0;
};

}  // namespace ptxgen::validator
