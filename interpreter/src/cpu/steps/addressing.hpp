// The interpreter's only way from a kernel to the host's memory. An access that is misaligned, or
// not wholly inside something of the kernel's, faults.
#pragma once

#include "cpu/group.hpp"

namespace ptxgen::cpu {

/// Turns the lanes' addresses into host pointers, and tells the sanitizer and the profiler of the
/// access, which must follow. The pointers of other lanes are left meaningless.
void locate(const Step& step, const Address& address, Group& group, LaneMask lanes, u32 bytes,
            Access access, PerLane<std::byte*>& pointers);
/// The same in a form that is quicker to use, if the lanes are dense and have one region. If not,
/// it returns null and tells nobody. The result may be in `room`.
const Spread* locate_densely(const Step& step, const Address& address, Group& group, LaneMask lanes,
                             u32 bytes, Access access, Spread& room);
/// Like locate(), for one lane and a size that may be less than its alignment.
std::byte* locate_one(const Step& step, const Address& address, Group& group, unsigned lane,
                      u32 bytes, u32 alignment, Access access);

/// One lane's address, in a space that is not generic.
struct Pointer {
  Space space = Space::Global;
  u64 at = 0;
  bool reaches_cluster = false;

  static Pointer generic(u64 address);
  static Pointer of(const Address& address, const Group& group, unsigned lane);

  u64 block_rank() const { return at >> kSharedOffsetBits; }
  /// The same place in the shared memory of another block.
  Pointer in_block(u64 rank) const {
    return {space, at % (u64{1} << kSharedOffsetBits) + (rank << kSharedOffsetBits), true};
  }
};

/// Like locate_one(), but tells nobody: for work that is asynchronous, or not the kernel's own.
std::byte* resolve(const Step& step, const Pointer& pointer, const Group& group, unsigned lane,
                   u64 bytes, u32 alignment, Access access);

/// What one instruction does in one memory.
struct Touch {
  const Step& step;
  const Address& address;
  Block* block;  ///< whose shared memory it is; null for global memory
  LaneMask lanes;
  const PerLane<std::byte*>& pointers;
  u32 bytes;
  Access access;
};

}  // namespace ptxgen::cpu
