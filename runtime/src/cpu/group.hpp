#pragma once

#include <cstring>
#include <string>

#include "cpu/async_copies.hpp"
#include "cpu/code.hpp"
#include "cpu/heap.hpp"
#include "cpu/specials.hpp"

namespace ptxgen::cpu {

/// What the threads of a running block share.
struct Surroundings {
  const Module& module;
  const Code& code;
  const Simd& simd;
  const Heap::Snapshot& heap;
  Position position;
  Region parameters;
  Region constants;
  Region shared;
};

/// The state of up to kLanes consecutive threads of a block: all that a step works on.
class Group {
 public:
  Group(const Surroundings& surroundings, u32 first_thread, u32 threads);

  /// Readies the group for the block that its surroundings now describe.
  void restart();

  const Surroundings& surroundings() const { return *surroundings_; }
  const Simd& simd() const { return surroundings_->simd; }
  /// The lanes that rows must cover: a whole number of warps.
  unsigned width() const { return width_; }
  /// The lanes that have not exited. The registers of the others may be overwritten freely.
  LaneMask live() const { return live_; }
  void retire(LaneMask lanes) { live_ -= lanes; }

  // The register file.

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

  // Memory that is the threads' own.

  Region local_memory(unsigned lane) const;
  AsyncCopies& async_copies() { return async_copies_; }

  // Fairness. Lanes that run out of fuel in a loop let others run.

  void refuel() { fuel_ = kFullTank; }
  /// Burns the fuel of one turn of a loop; false if none is left.
  bool take_turn() { return --fuel_ > 0; }
  /// Notes a step that may be polling for another thread's work, which should not wait long.
  void note_poll() { fuel_ -= kFullTank / 8; }

  /// "thread (x,y,z)".
  std::string name_of(unsigned lane) const;
  /// Throws a KernelFault that names the step's line and the lane's thread.
  [[noreturn]] void fault(const Step& step, unsigned lane, const std::string& reason) const;

 private:
  static constexpr int kFullTank = 4096;

  void fill(Slot slot, u64 value) const;
  Dim3 thread_of(unsigned lane) const;

  const Surroundings* surroundings_;
  u32 first_thread_;
  u32 threads_;
  unsigned width_;
  LaneMask live_;
  int fuel_ = kFullTank;
  HostBytes registers_;
  HostBytes local_;
  AsyncCopies async_copies_;
};

/// Host memory for the interpreter's own use, filled with a byte. Throws OutOfMemory.
HostBytes allocate_filled(std::size_t bytes, int filler);

}  // namespace ptxgen::cpu
