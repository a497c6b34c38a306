#pragma once

#include "cpu/steps/addressing.hpp"

namespace ptxgen::cpu {

/// The mbarrier at an address. Faults if none has been initialised there.
validator::Mbarrier& mbarrier_at(const Step& step, const Pointer& pointer, Group& group,
                                 unsigned lane);

/// The mask of blocks that is a step's last source. Faults if the cluster lacks one of them.
u32 multicast_ranks(const Step& step, const Group& group, unsigned lane);

/// Which mbarrier a lane waits at, and what that still lacks.
std::string describe_mbarrier(const Step& wait, Group& group, unsigned lane);

}  // namespace ptxgen::cpu
