#pragma once

#include <map>

#include "ordering/barriers.hpp"

namespace ptxgen::validator {

/// A block's shared memory ends with its last thread. So some thread of it must outlast each guest:
/// an access by another block, or a bulk copy that is still in flight. Nor may a guest come before
/// its host is known to have started.
class Guests {
 public:
  struct Visit {
    Time time = 0;
    u32 site = 0;
    u32 thread = 0;  ///< who made it, or issued it
    u32 host = 0;    ///< the block's rank
    bool is_early = false;
  };

  explicit Guests(Order& order) : order_(order), hosts_(order.blocks()) {}

  void restart();
  /// Any access to the shared memory of the block `host`.
  void note(u32 host, Manner manner, Deed deed, Lanes lanes, u32 site) {
    const bool is_in_flight = manner.proxy == Proxy::Bulk && order_.is_asynchronous(deed.first);
    if (is_in_flight || order_.block_of(lanes.warp) != host) admit(host, deed, lanes, site);
  }
  /// Lanes have passed the cluster's barrier.
  void note_wait(Lanes lanes, const ClusterBarrier& barrier);
  void note_exit(Lanes lanes);
  /// Once all have exited, the visits that their host may not have been there for.
  std::vector<Visit> untimely_visits() const;

 private:
  struct Host {
    std::map<Agent, Visit> guests;  ///< the latest visit of each
    Clock at_exit;
    bool has_met_others = false;  ///< at the cluster's barrier
  };

  bool is_known_to_run(u32 host, Lanes lanes) const;
  void admit(u32 host, Deed deed, Lanes lanes, u32 site);

  Order& order_;
  std::vector<Host> hosts_;
  std::optional<Visit> early_;  ///< the first
};

}  // namespace ptxgen::validator
