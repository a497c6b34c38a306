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

/// The bits of an address that count. The spaces of one cluster have 32-bit addresses.
inline u64 significant_bits(const Address& address) {
  return window_of(address.space) != 0 || address.base.bits < 64 ? 0xffff'ffff : ~u64{0};
}

inline const Block& block_of(const Pointer& pointer, const Group& group) {
  if (!pointer.reaches_cluster) return group.block();
  const std::deque<Block>& blocks = group.cluster().blocks;
  return pointer.block_rank() < blocks.size() ? blocks[pointer.block_rank()] : group.block();
}

/// The region that an access is in or, failing that, is meant for.
[[gnu::always_inline]] inline Region region_of(const Pointer& pointer, const Group& group,
                                               unsigned lane, u64 bytes, Access access) {
  switch (pointer.space) {
    case Space::Shared: return block_of(pointer, group).shared;
    case Space::Local: return group.local_memory(lane);
    case Space::Const: return group.job().constants;
    case Space::Param: return group.cluster().parameters;
    default: break;
  }
  return group.cluster().heap.find(pointer.at, bytes, access);
}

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
