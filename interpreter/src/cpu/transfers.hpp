#pragma once

#include <functional>
#include <list>

#include "cpu/code.hpp"
#include "ordering/barriers.hpp"

namespace ptxgen::cpu {

/// Asynchronous work that reports to an mbarrier, or to a thread's bulk group.
struct Transfer {
  const Step* step = nullptr;
  u32 thread = 0;  ///< who issued it, numbered across the cluster
  std::function<void()> move{};

  validator::Mbarrier* mbarrier = nullptr;
  u64 phase = 0;  ///< the mbarrier's when this was issued
  u32 bytes = 0;
  u32 arrivals = 0;

  u32 commits_since = 0;
};

/// The transfers that a cluster has in flight. Each lands as late as it may: when its mbarrier is
/// polled, at the wait that covers it, or when the cluster ends.
class Transfers {
 public:
  void start(Transfer transfer);

  /// Lands those that report to an mbarrier, until its phase is over.
  void land_for(const validator::Mbarrier& mbarrier);
  /// The oldest that reports to an mbarrier, or null.
  const Transfer* oldest_for(const validator::Mbarrier& mbarrier) const;

  void commit(u32 thread);
  /// Lands those of a thread, all but its newest `groups` committed groups.
  void wait(u32 thread, u32 groups);

  void land_all();

 private:
  std::list<Transfer>::iterator land(std::list<Transfer>::iterator transfer);

  std::list<Transfer> pending_;  ///< oldest first
};

}  // namespace ptxgen::cpu
