#pragma once

#include "simulation/outcome.hpp"

namespace ptxgen::validator {

/// The suspicions that are the kernel's fault, given all the trials of one shape.
///
/// A kernel may rightly ask things of its inputs that PTX does not record: that `n` fits an array,
/// or that a stride is wide enough. So a suspicion that rests on a made-up value stands only if no
/// other trial did as much without it.
std::vector<Suspicion> uphold(const Facts& facts, std::span<const Outcome> outcomes);

}  // namespace ptxgen::validator
