#include "cpu/steps/addressing.hpp"

#include <fmt/format.h>

#include <tuple>

#include "cpu/inspect/profiler.hpp"
#include "cpu/inspect/sanitizer.hpp"

namespace ptxgen::cpu {
namespace {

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

bool is_read_only(Space space, const Region& region) {
  return space == Space::Const || space == Space::Param || region.is_read_only;
}

bool has_exited(const Pointer& pointer, const Group& group) {
  return pointer.space == Space::Shared && block_of(pointer, group).live_threads == 0;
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
    if (cluster.onlooker) cluster.onlooker(touch, group);
    if (cluster.profiler != nullptr) cluster.profiler->count_access(touch);
    if (cluster.sanitizer != nullptr) cluster.sanitizer->check(touch, group);
  }
}

bool survey_afresh(const Address& address, const Group& group, LaneMask lanes, u32 bytes,
                   Access access, Spread& spread) {
  const Simd& simd = group.simd();
  const unsigned lane = lanes.lowest();
  const Pointer first = Pointer::of(address, group, lane);
  const Region region = region_of(first, group, lane, bytes, access);
  if (first.space == Space::Local || !region.holds(first.at, bytes) ||
      (first.at & (bytes - 1)) != 0 ||
      (access == Access::Write && is_read_only(first.space, region)) || has_exited(first, group))
    return false;

  // The window is as much of the region around the first lane as 32-bit offsets reach. It stops
  // where a 32-bit address would wrap.
  constexpr u64 kReach = u64{1} << 30;
  const u64 offset = first.at - region.address;
  const u64 before = std::min(offset, kReach) & ~u64{bytes - 1};
  const u64 after =
      std::min({region.bytes - offset - bytes, kReach, significant_bits(address) - first.at});
  const u64 base = group.get(address.base, lane);
  const Window window{base - before, static_cast<u32>(before + after), bytes};
  spread.host = region.host + (offset - before);
  spread.lanes = lanes.width();

  const bool is_wide = address.base.bits == 64;
  Row bases = group.row(address.base);
  alignas(64) PerLane<u64> patched;
  if (!lanes.is_dense()) {
    alignas(64) std::array<u64, kWarpLanes> spare;
    spare.fill(is_wide ? base : base << 32 | base);
    const Row choices[] = {bases, Row::of(spare.data()), Row::of(&lanes)};
    (is_wide ? simd.select_64 : simd.select_32)(reinterpret_cast<std::byte*>(patched.data()),
                                                choices, spread.lanes);
    bases = Row::of(patched.data(), ~std::size_t{0});
  }
  if (!(is_wide ? simd.survey_64 : simd.survey_32)(spread, bases, window)) return false;
  // Elsewhere, other host threads may be writing the bytes between.
  spread.is_near &= first.space == Space::Shared;
  return true;
}

/// Null unless all the lanes may make the access in one region. Other lanes are given the first
/// one's place. It never faults, and tells nobody.
const Spread* survey(const Address& address, Group& group, LaneMask lanes, u32 bytes, Access access,
                     Spread& room) {
  if (group.simd().survey_32 == nullptr) return nullptr;
  if (!address.settled)
    return survey_afresh(address, group, lanes, bytes, access, room) ? &room : nullptr;
  Survey& kept = group.surveys()[*address.settled];
  if (kept.lanes == lanes && kept.offset == address.offset && kept.bytes == bytes)
    return &kept.spread;
  kept.lanes = {};
  if (!survey_afresh(address, group, lanes, bytes, access, kept.spread)) return nullptr;
  std::tie(kept.lanes, kept.offset, kept.bytes) = std::tuple(lanes, address.offset, bytes);
  return &kept.spread;
}

}  // namespace

Pointer Pointer::generic(u64 address) {
  const Space space = space_at(address);
  return space == Space::Global ? Pointer{space, address}
                                : Pointer{space, static_cast<u32>(address), true};
}

Pointer Pointer::of(const Address& address, const Group& group, unsigned lane) {
  const u64 at = (group.get(address.base, lane) + address.offset) & significant_bits(address);
  return address.space == Space::Generic ? generic(at)
                                         : Pointer{address.space, at, address.reaches_cluster};
}

std::byte* resolve(const Step& step, const Pointer& pointer, const Group& group, unsigned lane,
                   u64 bytes, u32 alignment, Access access) {
  const Region region = region_of(pointer, group, lane, bytes, access);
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
  if (access == Access::Write && is_read_only(pointer.space, region))
    refuse({rule::kWrongAddressSpace, "is to read-only memory"});
  if (has_exited(pointer, group)) {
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

const Spread* locate_densely(const Step& step, const Address& address, Group& group, LaneMask lanes,
                             u32 bytes, Access access, Spread& room) {
  const Spread* spread =
      lanes.is_dense() ? survey(address, group, lanes, bytes, access, room) : nullptr;
  if (spread != nullptr && group.cluster().is_watched()) {
    PerLane<std::byte*> pointers;
    group.simd().point_at(pointers.data(), *spread);
    watch(step, address, group, lanes, bytes, access, pointers);
  }
  return spread;
}

void locate(const Step& step, const Address& address, Group& group, LaneMask lanes, u32 bytes,
            Access access, PerLane<std::byte*>& pointers) {
  constexpr unsigned kWorthSurveying = 5;
  const bool is_worth_it =
      lanes && (address.settled || lanes.is_dense() || lanes.count() >= kWorthSurveying);
  Spread room;
  if (const Spread* spread =
          is_worth_it ? survey(address, group, lanes, bytes, access, room) : nullptr) {
    group.simd().point_at(pointers.data(), *spread);
  } else {
    for (const unsigned lane : lanes) {
      pointers[lane] =
          resolve(step, Pointer::of(address, group, lane), group, lane, bytes, bytes, access);
    }
  }
  if (group.cluster().is_watched()) watch(step, address, group, lanes, bytes, access, pointers);
}

}  // namespace ptxgen::cpu
