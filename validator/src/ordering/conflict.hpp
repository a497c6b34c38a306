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
    GridWait,   ///< the earlier is of a grid that may still be running
    Coherence,  ///< `ld.global.nc` reads what its own launch has written
    Writer,     ///< there is no earlier one: it reads what nothing has written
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
  /// The earlier party's accesses up to this time are ordered before the later.
  Time ordered_until = 0;
};

/// Why two accesses that clash, and that nothing orders, are a race.
constexpr Conflict::Lack lack_between(Manner a, Manner b, Scope distance, bool is_observed) {
  using enum Conflict::Lack;
  if (a.scope == validator::Scope::None || b.scope == validator::Scope::None)
    return is_observed ? Acquire : Order;
  return a.scope < distance || b.scope < distance ? Scope : Atomicity;
}

/// A strong access that sees a strong write follows that write, though nothing before it. So a
/// ticket's last taker may reset it with an ordinary store. This says which writes can be seen so.
constexpr bool is_observable(Manner manner) {
  return is_atomic(manner.kind) && writes(manner.kind) && manner.proxy == Proxy::Generic;
}
/// An atomic update sees all of those, and then stands for them.
constexpr bool absorbs_writes(Manner manner) {
  return manner.kind == AccessKind::AtomicUpdate && manner.proxy == Proxy::Generic;
}

/// Replaces each element with 2^shift copies of itself.
template <class T>
void stretch(std::vector<T>& elements, u32 shift) {
  elements.resize(elements.size() << shift);
  for (std::size_t i = elements.size(); i-- > 1;) elements[i] = elements[i >> shift];
}

}  // namespace ptxgen::validator
