#pragma once

#include <array>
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
#include "forks.hpp"

namespace ptxgen::cpu {

enum class Access : std::uint8_t { Read, Write };

/// Host bytes that a kernel may touch, and the address at which it sees them.
struct Region {
  u64 address = 0;
  u64 bytes = 0;
  std::byte* host = nullptr;
  Written* written = nullptr;  ///< only of an allocation, as a Heap::View finds it
  bool is_read_only = false;

  bool holds(u64 at, u64 count) const { return count <= bytes && at - address <= bytes - count; }
  bool allows(u64 at, u64 count, Access access) const {
    return holds(at, count) && !(is_read_only && access == Access::Write);
  }
};

/// Host memory aligned to 256 bytes, or more if asked. Null if there is none to be had.
using HostBytes = std::shared_ptr<std::byte>;
HostBytes allocate_host(std::size_t bytes, std::size_t alignment = 256);
/// Host memory for the interpreter's own use, filled with a byte. Throws OutOfMemory.
HostBytes allocate_filled(std::size_t bytes, int filler);

/// The CPU device's global memory. An address is the host's own, but a kernel reaches only the
/// allocations listed here.
class Heap {
  struct Block {
    Block(HostBytes memory, u64 size) : owner(std::move(memory)), bytes(size), written(size) {}

    HostBytes owner;
    u64 bytes;
    Written written;
    int holders = 1;  ///< each of which releases it
  };

 public:
  /// A kernel's way into the heap, for one host thread at a time. It looks up only what the kernel
  /// touches, and keeps that alive, so that the kernel is safe from another thread's release.
  class View {
   public:
    /// Unless somebody follows the kernel's stores, all that it touches counts as written.
    View(Heap& heap, bool are_stores_followed)
        : heap_(heap), are_stores_followed_(are_stores_followed) {}

    /// A region that allows the access. Failing that, the one that it seems meant for, if any.
    Region find(u64 address, u64 bytes, Access access) {
      for (const Region& region : recent_) {
        if (region.allows(address, std::max<u64>(bytes, 1), access)) return region;
      }
      return find_afresh(address, bytes, access);
    }

   private:
    struct Found {
      Region region;
      std::shared_ptr<Block> block;
    };

    Region find_afresh(u64 address, u64 bytes, Access access);

    Heap& heap_;
    bool are_stores_followed_;
    std::array<Region, 4> recent_{};
    std::size_t turn_ = 0;  ///< of the one among those to be replaced next
    std::map<u64, Found> found_;
  };

  /// Every CPU device of the process shares one heap.
  static std::shared_ptr<Heap> instance();

  /// Throws OutOfMemory.
  Region allocate(std::size_t bytes, std::size_t alignment = 256);
  /// With `quarantine`, the memory is not used again for a while, so that a stale pointer faults.
  void release(u64 address, bool quarantine = false);
  /// Keeps whatever allocation or loans hold an address within reach, until the result is dropped.
  static std::shared_ptr<void> keep(u64 address);
  /// The allocation that held an address until lately, if any did.
  std::optional<Region> find_released(u64 address);
  /// Notes that the host has written to a range, or to several that are `pitch` bytes apart.
  void note_written(u64 address, u64 bytes, u64 count = 1, u64 pitch = 0);
  /// Notes a copy, which writes only those bytes whose sources have been written.
  void note_copied(u64 to, u64 from, u64 bytes);
  /// Lets kernels reach the host's own memory. Borrowed ranges may overlap anything.
  void borrow(u64 address, u64 bytes, bool is_read_only = false);
  void give_back(u64 address, u64 bytes, bool is_read_only = false);

 private:
  struct Released {
    Region region;
    HostBytes quarantined;
  };

  /// Loans overlap, so those that may hold an address are found among those of a like size.
  struct Loan {
    int size_class;  ///< the width of `bytes`
    u64 address;
    u64 bytes;
    bool is_read_only;

    static Loan of(u64 address, u64 bytes, bool is_read_only);
    auto operator<=>(const Loan&) const = default;
  };

  /// The record of the allocation that holds a range, or null, and the range's offset in it.
  std::pair<Written*, u64> written_at(u64 address, u64 bytes);
  /// As View::find(), with the block if the region is one.
  std::pair<Region, std::shared_ptr<Block>> find(u64 address, u64 bytes, Access access);

  std::mutex& mutex_ = fork_safe_mutex();
  std::map<u64, std::shared_ptr<Block>> blocks_;
  std::deque<Released> released_;  ///< the latest first
  u64 quarantined_bytes_ = 0;
  std::multiset<Loan> loans_;
};

/// The host's pointer for an address in the heap.
inline std::byte* host_pointer(u64 address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace ptxgen::cpu
