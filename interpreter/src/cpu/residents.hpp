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
/// If none can be and the spinning goes on, the threads are sent away so that it can be examined.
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

  /// At most `most` clusters are resident, which is no fewer than there are threads.
  Residents(u64 clusters, u64 threads, u64 most)
      : clusters_(clusters), threads_(threads), most_(most) {}

  /// Nothing if other threads have all that is left, or at a standstill.
  std::optional<Turn> first(Sweep& sweep);
  /// The same, after a turn that has had that outcome.
  std::optional<Turn> next(Sweep& sweep, Turn turn, ClusterRunner::Outcome outcome);
  /// The next cluster that was to begin, which now never will; nothing if all have.
  std::optional<u64> cancel();

  // For when no thread has a turn.

  bool is_at_standstill() const { return stalls_ >= patience_; }
  bool have_all_begun() const { return begun_ == clusters_; }
  bool can_admit() const { return !have_all_begun() && resident_ < most_; }
  /// By rank.
  std::vector<ClusterRunner*> runners() const;
  /// How many epochs of spinning make a standstill.
  u64 patience() const { return patience_; }
  void make_room(u64 clusters) { most_ += clusters; }
  /// Ends a standstill. The next takes twice as long, so that examining them costs little.
  void resume();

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
  /// An epoch lasts until a cluster ends, or all have spun.
  u64 epoch_ = 1;
  u64 stalled_ = 0;  ///< the clusters that have spun in this one
  u64 stalls_ = 0;   ///< the epochs in a row in which all have spun, and none could be admitted
  u64 patience_ = 4;
};

}  // namespace ptxgen::cpu
