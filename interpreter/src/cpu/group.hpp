#pragma once

#include <cstring>
#include <string>

#include "cpu/async_copies.hpp"
#include "cpu/block.hpp"
#include "cpu/call_stack.hpp"
#include "cpu/fault.hpp"
#include "cpu/products.hpp"
#include "cpu/translate/translator.hpp"

namespace ptxgen::cpu {

/// Where an access lay, when it was last made by these lanes and over this range from its base.
struct Survey {
  Spread spread;
  LaneMask lanes;
  u64 offset = 0;
  u32 bytes = 0;
};

/// The state of up to kLanes consecutive threads of a block: all that a step works on.
class Group {
 public:
  Group(Block& block, u32 first_thread, u32 threads);

  /// Readies the group for the position that its block now has.
  void restart();

  Block& block() const { return *block_; }
  Cluster& cluster() const { return *cluster_; }
  const Job& job() const { return *job_; }
  const Code& code() const { return *code_; }
  const Simd& simd() const { return *simd_; }
  Sanitizer* sanitizer() const { return cluster().sanitizer; }
  /// The sanitizer's, or null. With one, the group is a single warp.
  validator::Order* order() const { return cluster().order; }
  /// Tells that of a step's fence, commit or wait.
  void order_by(const Step& step, LaneMask lanes) const {
    if (order() != nullptr) order()->perform(step.memory, share_of(lanes), step.number);
  }
  /// The lanes that rows must cover: a whole number of warps.
  unsigned width() const { return width_; }
  /// The lanes that have not exited. The registers of the others may be overwritten freely.
  LaneMask live() const { return live_; }
  void retire(LaneMask lanes) { live_ -= lanes; }

  /// A lane's warp within the block.
  u32 warp_of(unsigned lane) const { return (first_thread_ + lane) / kWarpLanes; }
  /// A lane's number across the cluster, in which each block has whole warps.
  u32 thread_of(unsigned lane) const { return first_in_cluster_ + lane; }
  /// Those of `lanes` that are in the group's nth warp, as the ordering model knows them.
  validator::Lanes share_of(LaneMask lanes, unsigned warp = 0) const {
    return {first_in_cluster_ / kWarpLanes + warp, lanes.warp(warp)};
  }

  // The register file.

  std::byte* registers() const { return registers_.get(); }
  std::byte* bytes(Slot slot) const { return registers_.get() + slot.offset; }
  u32* words(Slot slot) const { return reinterpret_cast<u32*>(bytes(slot)); }
  Row row(Slot slot) const { return {bytes(slot), slot.uniform ? 0 : ~std::size_t{0}}; }

  LaneMask predicate(Slot slot) const {
    LaneMask mask;
    std::memcpy(&mask, bytes(slot), sizeof mask);
    return slot.negated ? ~mask : mask;
  }
  void set_predicate(Slot slot, LaneMask lanes, LaneMask values) const {
    const LaneMask merged = (predicate(slot) - lanes) | (values & lanes);
    std::memcpy(bytes(slot), &merged, sizeof merged);
  }

  u64 get(Slot slot, unsigned lane) const {
    if (slot.bits == 1) return u64{predicate(slot).has(lane)};
    const std::size_t index = slot.uniform ? 0 : lane;
    if (slot.bits < 64) return words(slot)[index];
    u64 value = 0;
    std::memcpy(&value, bytes(slot) + 8 * index, 8);
    return value;
  }
  /// Keeps as many bits as the register has.
  void set(Slot slot, unsigned lane, u64 value) const {
    if (slot.bits == 1) {
      set_predicate(slot, LaneMask::only(lane), (value & 1) != 0 ? ~LaneMask() : LaneMask());
    } else if (slot.bits < 64) {
      words(slot)[lane] = static_cast<u32>(value) & ~u32{0} >> (32 - slot.bits);
    } else {
      std::memcpy(bytes(slot) + std::size_t{8} * lane, &value, 8);
    }
  }
  /// Gives every lane one value.
  void fill(Slot slot, u64 value) const;

  // What else is the threads' own.

  /// As far as the top of the lane's stack.
  Region local_memory(unsigned lane) const;
  /// Only for code that has a stack.
  CallStack& stack(unsigned lane) { return stacks_[lane]; }
  AsyncCopies& async_copies() { return async_copies_; }
  Products& products(unsigned warp) { return products_[warp]; }
  std::span<Survey> surveys() { return surveys_; }
  Translator::Memo& memo(std::size_t site) {
    if (site >= memos_.size()) memos_.resize(site + 1);
    return memos_[site];
  }

  /// The steps run since the block began.
  u64 steps() const { return steps_; }
  void count_steps(u64 count) { steps_ += count; }

  // Fairness. Lanes that run out of fuel in a loop let others run.

  void refuel() { fuel_ = kFullTank; }
  /// Burns the fuel of one turn of a loop; false if none is left.
  bool take_turn() { return --fuel_ > 0; }
  bool has_spare_turn() const { return fuel_ > 1; }
  /// Notes a step that may be polling for another thread's work, which should not wait long.
  void note_poll() {
    fuel_ = std::max(fuel_ - kFullTank / 8, 0);
    ++cluster().polls;
  }

  Dim3 coordinates(unsigned lane) const;
  /// "thread (x,y,z)".
  std::string name_of(unsigned lane) const;
  /// Throws a KernelFault that names the step's line and the lane's thread.
  [[noreturn]] void fault(const Step& step, unsigned lane, const Fault& fault) const;
  /// The same for an operation whose result PTX leaves undefined.
  [[noreturn]] void fault(const Step& step, unsigned lane, const std::string& reason) const;

 private:
  static constexpr int kFullTank = 4096;

  Block* block_;
  // The next few could be found from the block, but are asked for at every step.
  Cluster* cluster_;
  const Job* job_;
  const Code* code_;
  const Simd* simd_;
  u32 first_thread_;
  u32 first_in_cluster_;
  u32 threads_;
  unsigned width_;
  LaneMask live_;
  int fuel_ = kFullTank;
  u64 steps_ = 0;
  HostBytes registers_;
  std::size_t local_stride_;
  HostBytes local_;
  std::vector<CallStack> stacks_;
  std::vector<Survey> surveys_;
  std::vector<Translator::Memo> memos_;
  AsyncCopies async_copies_;
  std::array<Products, kWarps> products_;
};

}  // namespace ptxgen::cpu
