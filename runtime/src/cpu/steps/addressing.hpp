#pragma once

#include "cpu/group.hpp"

namespace ptxgen::cpu {

enum class Access : std::uint8_t { Read, Write };

/// Turns the lanes' addresses into host pointers. This is the only way from a kernel to the host's
/// memory: an access that is misaligned, or not wholly inside something of the kernel's, faults.
/// The pointers of other lanes are left meaningless.
void locate(const Step& step, const Address& address, Group& group, LaneMask lanes, u32 bytes,
            Access access, PerLane<std::byte*>& pointers);

/// The same for one lane, and a size that may be less than its alignment.
std::byte* locate_one(const Step& step, const Address& address, Group& group, unsigned lane,
                      u32 bytes, u32 alignment, Access access);

/// The space that a lane's address is in, once a generic address is resolved.
Space space_of(const Address& address, const Group& group, unsigned lane);

}  // namespace ptxgen::cpu
