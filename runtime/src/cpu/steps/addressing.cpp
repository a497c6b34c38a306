#include "cpu/steps/addressing.hpp"

#include <fmt/format.h>

namespace ptxgen::cpu {
namespace {

constexpr u64 kLow32 = 0xffff'ffff;

/// The bits of an address that count. The spaces of one block have 32-bit addresses.
u64 significant_bits(const Address& address) {
  return window_of(address.space) != 0 || address.base.bits < 64 ? kLow32 : ~u64{0};
}

u64 address_in(const Address& address, const Group& group, unsigned lane) {
  return (group.get(address.base, lane) + address.offset) & significant_bits(address);
}

/// The region that a lane's address is in or, failing that, is meant for.
Region region_of(const Address& address, const Group& group, unsigned lane) {
  const Surroundings& around = group.surroundings();
  const Space space = space_of(address, group, lane);
  if (space == Space::Global) {
    const Region* region = around.heap.at_or_before(address_in(address, group, lane));
    return region != nullptr ? *region : Region{};
  }
  Region region = space == Space::Shared  ? around.shared
                  : space == Space::Local ? group.local_memory(lane)
                  : space == Space::Const ? around.constants
                                          : around.parameters;
  if (address.space == Space::Generic) region.address = window_of(space);
  return region;
}

std::string why_outside(u64 at, Space space, const Region& region) {
  if (space != Space::Global)
    return fmt::format("is outside the {} bytes of {} memory", region.bytes, isa::name_of(space));
  constexpr u64 kNear = u64{1} << 20;
  if (region.host == nullptr || at - region.address > region.bytes + kNear)
    return "is in no buffer";
  return fmt::format("is out of bounds: it is at offset {} of a buffer of {} bytes",
                     at - region.address, region.bytes);
}

}  // namespace

Space space_of(const Address& address, const Group& group, unsigned lane) {
  if (address.space != Space::Generic) return address.space;
  const u64 window = address_in(address, group, lane) & ~kLow32;
  for (const Space space : {Space::Shared, Space::Local, Space::Const, Space::Param}) {
    if (window == window_of(space)) return space;
  }
  return Space::Global;
}

std::byte* locate_one(const Step& step, const Address& address, Group& group, unsigned lane,
                      u32 bytes, u32 alignment, Access access) {
  const u64 at = address_in(address, group, lane);
  const Space space = space_of(address, group, lane);
  const Region region = region_of(address, group, lane);
  const auto refuse = [&](const std::string& why) {
    group.fault(step, lane,
                fmt::format("the {}-byte {} {} at 0x{:x} {}", bytes, isa::name_of(space),
                            access == Access::Read ? "read" : "write", at, why));
  };
  if (!region.holds(at, bytes)) refuse(why_outside(at, space, region));
  if (at % alignment != 0)
    refuse(fmt::format("is misaligned: it must be a multiple of {}", alignment));
  if (access == Access::Write && (space == Space::Const || space == Space::Param))
    refuse("is to read-only memory");
  return region.host + (at - region.address);
}

void locate(const Step& step, const Address& address, Group& group, LaneMask lanes, u32 bytes,
            Access access, PerLane<std::byte*>& pointers) {
  if (!lanes) return;
  // Nearly always the lanes share a region, so that of the first is tried for all at once.
  const unsigned first = lanes.lowest();
  const auto in_one_region =
      address.base.bits == 64 ? group.simd().locate_64 : group.simd().locate_32;
  if (in_one_region != nullptr && space_of(address, group, first) != Space::Local) {
    locate_one(step, address, group, first, bytes, bytes, access);
    const Region region = region_of(address, group, first);
    const AddressRange range{address.offset, significant_bits(address),
                             region.address, region.bytes - bytes,
                             bytes - 1,      region.host};
    lanes -= in_one_region(pointers.data(), group.row(address.base), range, group.width());
  }
  for (const unsigned lane : lanes)
    pointers[lane] = locate_one(step, address, group, lane, bytes, bytes, access);
}

}  // namespace ptxgen::cpu
