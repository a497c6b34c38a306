#include "cpu/steps/addressing.hpp"

#include <fmt/format.h>

#include "cpu/inspect/profiler.hpp"
#include "cpu/inspect/sanitizer.hpp"

namespace ptxgen::cpu {
namespace {

constexpr u64 kLow32 = 0xffff'ffff;

/// The bits of an address that count. The spaces of one cluster have 32-bit addresses.
u64 significant_bits(const Address& address) {
  return window_of(address.space) != 0 || address.base.bits < 64 ? kLow32 : ~u64{0};
}

const Block& block_of(const Pointer& pointer, const Group& group) {
  const std::deque<Block>& blocks = group.cluster().blocks;
  return pointer.reaches_cluster && pointer.block_rank() < blocks.size()
             ? blocks[pointer.block_rank()]
             : group.block();
}

/// The region that an address is in or, failing that, is meant for.
Region region_of(const Pointer& pointer, const Group& group, unsigned lane) {
  switch (pointer.space) {
    case Space::Shared: return block_of(pointer, group).shared;
    case Space::Local: return group.local_memory(lane);
    case Space::Const: return group.job().constants;
    case Space::Param: return group.cluster().parameters;
    default: break;
  }
  const Region* region = group.job().heap.at_or_before(pointer.at);
  return region != nullptr ? *region : Region{};
}

Fault why_outside(const Pointer& pointer, const Region& region) {
  const u64 at = pointer.at;
  if (pointer.space != Space::Global) {
    return {pointer.space == Space::Shared ? rule::kSharedOutOfBounds : rule::kOutOfBounds,
            fmt::format("is outside the {} bytes of {} memory", region.bytes,
                        isa::name_of(pointer.space))};
  }
  if (const Space meant = Pointer::generic(at).space; meant != Space::Global)
    return {rule::kWrongAddressSpace, fmt::format("is in {} memory", isa::name_of(meant))};
  constexpr u64 kNear = u64{1} << 20;
  const u64 offset = at - region.address;
  const bool is_near = region.host != nullptr && offset <= region.bytes + kNear;
  const std::string place =
      fmt::format("at offset {} of a buffer of {} bytes", offset, region.bytes);
  // A record that overlaps a live buffer is out of date.
  const std::optional<Region> freed = Heap::instance()->find_released(at);
  if (freed && freed->address > region.address + region.bytes) {
    Fault fault{rule::kUseAfterFree,
                fmt::format("is at offset {} of a buffer of {} bytes that was freed",
                            at - freed->address, freed->bytes)};
    if (is_near) fault.notes.push_back({"or else it is out of bounds, " + place});
    return fault;
  }
  return {rule::kOutOfBounds, is_near ? "is out of bounds: it is " + place : "is in no buffer"};
}

/// Tells the sanitizer and the profiler of an access, one memory at a time.
void watch(const Step& step, const Address& address, Group& group, LaneMask lanes, u32 bytes,
           Access access, const PerLane<std::byte*>& pointers) {
  Cluster& cluster = group.cluster();
  while (lanes) {
    const Pointer first = Pointer::of(address, group, lanes.lowest());
    LaneMask alike = lanes;
    if (address.reaches_cluster) {
      for (const unsigned lane : lanes) {
        const Pointer each = Pointer::of(address, group, lane);
        if (each.space != first.space ||
            (each.space == Space::Shared && each.block_rank() != first.block_rank()))
          alike -= LaneMask::only(lane);
      }
    }
    lanes -= alike;
    if (first.space != Space::Shared && first.space != Space::Global) continue;
    Block* block = first.space == Space::Shared ? &cluster.blocks[first.block_rank()] : nullptr;
    const Touch touch{step, address, block, alike, pointers, bytes, access};
    if (cluster.profiler != nullptr) cluster.profiler->count_access(touch);
    if (cluster.sanitizer != nullptr) cluster.sanitizer->check(touch, group);
  }
}

}  // namespace

Pointer Pointer::generic(u64 address) {
  const Space space = space_at(address);
  return space == Space::Global ? Pointer{space, address} : Pointer{space, address & kLow32, true};
}

Pointer Pointer::of(const Address& address, const Group& group, unsigned lane) {
  const u64 at = (group.get(address.base, lane) + address.offset) & significant_bits(address);
  return address.space == Space::Generic ? generic(at)
                                         : Pointer{address.space, at, address.reaches_cluster};
}

std::byte* resolve(const Step& step, const Pointer& pointer, const Group& group, unsigned lane,
                   u64 bytes, u32 alignment, Access access) {
  const Region region = region_of(pointer, group, lane);
  const auto refuse = [&](Fault fault) {
    fault.reason = fmt::format("the {}-byte {} {} at 0x{:x} {}", bytes, isa::name_of(pointer.space),
                               access == Access::Read ? "read" : "write", pointer.at, fault.reason);
    group.fault(step, lane, fault);
  };
  if (!region.holds(pointer.at, bytes)) refuse(why_outside(pointer, region));
  if ((pointer.at & (alignment - 1)) != 0) {
    refuse({rule::kMisalignedAccess,
            fmt::format("is misaligned: it must be a multiple of {}", alignment)});
  }
  if (access == Access::Write && (pointer.space == Space::Const || pointer.space == Space::Param))
    refuse({rule::kWrongAddressSpace, "is to read-only memory"});
  if (pointer.space == Space::Shared && block_of(pointer, group).live_threads == 0) {
    refuse({rule::kUseAfterFree, fmt::format("is in block {}, which has exited",
                                             text_of(block_of(pointer, group).placement.block))});
  }
  return region.host + (pointer.at - region.address);
}

std::byte* locate_one(const Step& step, const Address& address, Group& group, unsigned lane,
                      u32 bytes, u32 alignment, Access access) {
  PerLane<std::byte*> pointers;
  pointers[lane] =
      resolve(step, Pointer::of(address, group, lane), group, lane, bytes, alignment, access);
  if (group.cluster().is_watched())
    watch(step, address, group, LaneMask::only(lane), bytes, access, pointers);
  return pointers[lane];
}

void locate(const Step& step, const Address& address, Group& group, LaneMask lanes, u32 bytes,
            Access access, PerLane<std::byte*>& pointers) {
  if (!lanes) return;
  // Nearly always the lanes share a region, so that of the first is tried for all at once.
  const Pointer first = Pointer::of(address, group, lanes.lowest());
  const auto in_one_region =
      address.base.bits == 64 ? group.simd().locate_64 : group.simd().locate_32;
  LaneMask rest = lanes;
  if (in_one_region != nullptr && first.space != Space::Local) {
    resolve(step, first, group, lanes.lowest(), bytes, bytes, access);
    const Region region = region_of(first, group, lanes.lowest());
    const u64 window = address.space == Space::Generic ? window_of(first.space) : 0;
    const AddressRange range{address.offset,
                             significant_bits(address),
                             window + region.address,
                             region.bytes - bytes,
                             bytes - 1,
                             region.host};
    rest -= in_one_region(pointers.data(), group.row(address.base), range, group.width());
  }
  for (const unsigned lane : rest) {
    pointers[lane] =
        resolve(step, Pointer::of(address, group, lane), group, lane, bytes, bytes, access);
  }
  if (group.cluster().is_watched()) watch(step, address, group, lanes, bytes, access, pointers);
}

}  // namespace ptxgen::cpu
