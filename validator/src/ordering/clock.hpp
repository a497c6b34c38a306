#pragma once

#include <algorithm>
#include <ptxgen/type.hpp>
#include <vector>

namespace ptxgen::validator {

/// Whatever acts on memory in an order of its own: a thread, a queue of asynchronous work, or the
/// copies that report to one mbarrier.
using Agent = u32;
/// A moment in one agent's life. Nothing happens at time 0.
using Time = u32;

/// For each agent, the time up to which its deeds are known to be over.
class Times {
 public:
  Time operator[](Agent agent) const { return agent < times_.size() ? times_[agent] : 0; }

  void raise(Agent agent, Time time) {
    cover(agent + 1);
    times_[agent] = std::max(times_[agent], time);
  }
  /// Raises the times of consecutive agents.
  void raise(Agent first, const Time* times, std::size_t count) {
    cover(first + count);
    Time* own = times_.data() + first;
    for (std::size_t i = 0; i < count; ++i) own[i] = std::max(own[i], times[i]);
  }
  void join(const Times& other) { raise(0, other.times_.data(), other.times_.size()); }
  void clear() { times_.clear(); }

  bool operator==(const Times&) const = default;

 private:
  void cover(std::size_t agents) {
    if (times_.size() < agents) times_.resize(agents);
  }

  std::vector<Time> times_;
};

/// What a thread knows to be over, or what a barrier will tell those who pass it.
struct Clock {
  Times seen;
  /// The part of that which a `fence.proxy.async` has since made visible to bulk copies.
  Times fenced;

  void join(const Clock& other) {
    seen.join(other.seen);
    fenced.join(other.fenced);
  }
  void clear() {
    seen.clear();
    fenced.clear();
  }
  bool operator==(const Clock&) const = default;
};

}  // namespace ptxgen::validator
