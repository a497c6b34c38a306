// What the shadows of shared and global memory find.
#pragma once

#include "ordering/order.hpp"

namespace ptxgen::validator {

/// An access and an earlier one that touch the same bytes, with too little between them.
struct Conflict {
  enum class Lack : std::uint8_t {
    Order,       ///< a barrier, or a release and an acquire
    Acquire,     ///< the release has been observed, but not acquired
    Scope,       ///< both are strong, but one does not reach the other's thread
    Atomicity,   ///< one is a split update
    Wait,        ///< the earlier is asynchronous, and may not be over
    ProxyFence,  ///< they are ordered, but only in the generic proxy
    /// The same for a load that an mbarrier has since said is over. It is no more than a note, and
    /// only a shadow that finds the first conflict gives it.
    FenceAtArrival,
    GridWait,  ///< the earlier is of a grid that may still be running
    Writer,    ///< there is no earlier one: it reads what nothing has written
  };
  struct Party {
    u32 site = 0;
    u32 thread = 0;  ///< across the cluster; for asynchronous work, who issued it
    Manner manner{};
    u32 cluster = 0;
  };

  Lack lack = Lack::Order;
  Party earlier{};
  Party later{};
  u64 place = 0;  ///< an offset in shared memory, or an address in global memory
  u32 bytes = 0;
};

/// Why two accesses that clash, and that nothing orders, are a race.
constexpr Conflict::Lack lack_between(Manner a, Manner b, Scope distance, bool is_observed) {
  using enum Conflict::Lack;
  if (a.scope == validator::Scope::None || b.scope == validator::Scope::None)
    return is_observed ? Acquire : Order;
  return a.scope < distance || b.scope < distance ? Scope : Atomicity;
}

/// Replaces each element with 2^shift copies of itself.
template <class T>
void stretch(std::vector<T>& elements, u32 shift) {
  elements.resize(elements.size() << shift);
  for (std::size_t i = elements.size(); i-- > 1;) elements[i] = elements[i >> shift];
}

}  // namespace ptxgen::validator
