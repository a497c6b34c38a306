#pragma once

#include <map>
#include <mutex>

#include "cpu/cluster_runner.hpp"

namespace ptxgen::cpu {

/// Decides which cluster each host thread runs next.
///
/// A thread runs a cluster to its end, unless the cluster spins. It is then parked, where any
/// thread can take it up, so that no cluster waits for a thread that the system has put aside. Once
/// all that have begun spin, they may be waiting for one that has not, and more are admitted.
class Residents {
 public:
  /// A host thread's hold on a cluster.
  struct Turn {
    u64 rank = 0;
    std::unique_ptr<ClusterRunner> runner{};  ///< null if the cluster has yet to begin
    u64 epoch = 0;                            ///< in which the turn began
    u64 stalled_in = 0;                       ///< the last epoch in which the cluster spun
  };
  /// What a host thread keeps from one turn to the next. It sweeps upwards through the ranks.
  struct Sweep {
    u64 next_rank = 0;
    u64 epoch = 0;  ///< in which it last came round
  };

  /// At most `most` clusters are resident, beyond one for each thread.
  Residents(u64 clusters, u64 threads, u64 most)
      : clusters_(clusters), threads_(threads), most_(most + threads) {}

  /// Nothing if other threads have all that is left.
  std::optional<Turn> first(Sweep& sweep);
  /// The same, after a turn that has had that outcome.
  std::optional<Turn> next(Sweep& sweep, Turn turn, ClusterRunner::Outcome outcome);

 private:
  std::optional<Turn> take(Sweep& sweep, std::unique_lock<std::mutex>& lock);
  void note_stall(Turn& turn);
  void begin_epoch();

  u64 clusters_;
  u64 threads_;
  u64 most_;

  std::mutex mutex_;
  std::map<u64, Turn> parked_;  ///< by rank
  u64 begun_ = 0;
  u64 resident_ = 0;
  u64 admissions_ = 0;  ///< that may be made beyond one for each thread
  /// An epoch lasts until a cluster ends, or more are admitted.
  u64 epoch_ = 1;
  u64 stalled_ = 0;  ///< the clusters that have spun in this one
};

}  // namespace ptxgen::cpu
