#pragma once

#include <cstddef>
#include <cstdlib>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <ptxgen/type.hpp>
#include <set>
#include <vector>

#include "cpu/written.hpp"

namespace ptxgen::cpu {

/// Host bytes that a kernel may touch, and the address at which it sees them.
struct Region {
  u64 address = 0;
  u64 bytes = 0;
  std::byte* host = nullptr;
  Written* written = nullptr;  ///< only of an allocation in a snapshot

  bool holds(u64 at, u64 count) const { return count <= bytes && at - address <= bytes - count; }
};

/// Host memory aligned to 256 bytes, or more if asked. Null if there is none to be had.
using HostBytes = std::shared_ptr<std::byte>;
HostBytes allocate_host(std::size_t bytes, std::size_t alignment = 256);

/// The CPU device's global memory. An address is the host's own, but a kernel reaches only the
/// allocations listed here.
class Heap {
  struct Block {
    Block(HostBytes memory, u64 size) : owner(std::move(memory)), bytes(size), written(size) {}

    HostBytes owner;
    u64 bytes;
    Written written;
  };

 public:
  /// The allocations at one moment, in order of address. It keeps them alive, so that a kernel is
  /// safe from another thread's release.
  class Snapshot {
   public:
    /// The last region that begins at or before the address, or null.
    const Region* at_or_before(u64 address) const;
    /// For a kernel whose stores nobody follows.
    void assume_written() const;

   private:
    friend Heap;
    std::vector<Region> regions_;
    std::vector<std::shared_ptr<Block>> blocks_;
    mutable std::once_flag assumed_;
  };

  /// Every CPU device of the process shares one heap.
  static std::shared_ptr<Heap> instance();

  /// Throws OutOfMemory.
  Region allocate(std::size_t bytes, std::size_t alignment = 256);
  /// With `quarantine`, the memory is not used again for a while, so that a stale pointer faults.
  void release(u64 address, bool quarantine = false);
  /// The allocation that held an address until lately, if any did.
  std::optional<Region> find_released(u64 address);
  /// Notes that the host has written to a range.
  void note_written(u64 address, u64 bytes);
  /// Lets kernels reach the host's own memory. Borrowed ranges may overlap anything.
  void borrow(u64 address, u64 bytes);
  void give_back(u64 address, u64 bytes);
  std::shared_ptr<const Snapshot> snapshot();

 private:
  struct Released {
    Region region;
    HostBytes quarantined;
  };

  std::mutex mutex_;
  std::map<u64, std::shared_ptr<Block>> blocks_;
  std::deque<Released> released_;  ///< the latest first
  u64 quarantined_bytes_ = 0;
  std::multiset<std::pair<u64, u64>> borrowed_;
  std::shared_ptr<const Snapshot> snapshot_;
};

/// The host's pointer for an address in the heap.
inline std::byte* host_pointer(u64 address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace ptxgen::cpu
