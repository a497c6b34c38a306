#pragma once

#include <memory>
#include <ptxgen/type.hpp>
#include <vector>

namespace ptxgen::validator {

/// Whatever acts on memory in an order of its own: a thread, a queue of asynchronous work, or the
/// copies that report to one mbarrier. Each cluster numbers its own.
using Agent = u32;
/// A moment in one agent's life. Nothing happens at time 0.
using Time = u32;

/// What is known of other clusters: a time for each of their agents.
///
/// It is an immutable tree whose copies share their branches. So a counter that every block of a
/// grid passes on costs each the logarithm of their number, and nothing is approximated.
class Abroad {
 public:
  Abroad() = default;
  /// Knows one cluster's agents up to these times.
  Abroad(u32 cluster, std::vector<Time> times);
  /// Knows all that the clusters below a number ever did.
  static Abroad all_before(u32 cluster);

  /// By agent; null if nothing is known of the cluster in particular.
  const std::vector<Time>* find(u32 cluster) const;
  Time time_of(u32 cluster, Agent agent) const;
  bool knows(u32 cluster, Agent agent, Time time) const {
    return cluster < floor_ || time_of(cluster, agent) >= time;
  }
  bool knows_all_before(u32 cluster) const { return floor_ >= cluster; }
  bool is_empty() const { return root_ == nullptr && floor_ == 0; }

  void join(const Abroad& other) {
    floor_ = std::max(floor_, other.floor_);
    if (other.root_ != nullptr && other.root_ != root_) root_ = joined(root_, other.root_);
  }

  /// It may tell apart two that know the same.
  bool operator==(const Abroad&) const = default;

 private:
  struct Node;
  using Branch = std::shared_ptr<const Node>;

  /// One of the two itself, if that has all of the other.
  static Branch joined(const Branch& a, const Branch& b);

  Branch root_;
  u32 floor_ = 0;
};

}  // namespace ptxgen::validator
