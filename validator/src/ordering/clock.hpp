#pragma once

#include <algorithm>
#include <array>

#include "ordering/abroad.hpp"
#include "ordering/effects.hpp"

namespace ptxgen::validator {

/// For each agent, the time up to which its deeds are known to be over.
class Times {
 public:
  /// Of an agent of this cluster.
  Time operator[](Agent agent) const { return agent < times_.size() ? times_[agent] : 0; }
  const Abroad& abroad() const { return abroad_; }
  bool is_empty() const { return times_.empty() && abroad_.is_empty(); }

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
  void join(const Abroad& other) { abroad_.join(other); }
  void join(const Times& other) {
    if (!other.times_.empty()) raise(0, other.times_.data(), other.times_.size());
    join(other.abroad_);
  }
  /// Lowers the times of this cluster's agents to another's.
  void limit_to(const Times& other) {
    for (Agent agent = 0; agent < times_.size(); ++agent)
      times_[agent] = std::min(times_[agent], other[agent]);
  }
  void clear() {
    times_.clear();
    if (!abroad_.is_empty()) abroad_ = {};
  }

  /// The same knowledge, as the clusters other than this one hold it.
  Times exported_from(u32 cluster) const {
    Times exported;
    exported.abroad_ = abroad_;
    if (!times_.empty()) exported.join(Abroad(cluster, times_));
    return exported;
  }
  /// Takes up what others had learnt of this cluster.
  void import_into(u32 cluster) {
    if (const std::vector<Time>* own = abroad_.find(cluster)) raise(0, own->data(), own->size());
  }

  bool operator==(const Times&) const = default;

 private:
  void cover(std::size_t agents) {
    if (times_.size() < agents) times_.resize(agents);
  }

  std::vector<Time> times_;
  Abroad abroad_;
};

constexpr std::array kScopes{Scope::Block, Scope::Cluster, Scope::Device};

struct TimesByScope : std::array<Times, kScopes.size()> {
  Times& of(Scope scope) { return (*this)[static_cast<std::size_t>(scope) - 1]; }
  const Times& of(Scope scope) const { return (*this)[static_cast<std::size_t>(scope) - 1]; }
};

/// What proxy fences have ordered before another proxy's accesses.
struct FencedTimes {
  Times shared;  ///< by `fence.proxy.async`
  Times global;
  Times released_maps;  ///< by the first half of `fence.proxy.tensormap`
  Times maps;           ///< by both halves

  template <class Visit>
  void for_each_part(const FencedTimes& other, Visit visit) {
    visit(shared, other.shared);
    visit(global, other.global);
    visit(released_maps, other.released_maps);
    visit(maps, other.maps);
  }
  void join(const FencedTimes& other) {
    for_each_part(other, [](Times& own, const Times& theirs) { own.join(theirs); });
  }
  bool operator==(const FencedTimes&) const = default;
};

/// What a thread knows, or what a barrier will tell those who pass it. In most kernels, all but
/// `seen` stay empty.
struct Clock {
  /// What happens before the holder.
  Times seen;
  /// What an mbarrier has said is over. Whatever its scope, and with no proxy fence, that frees
  /// memory from reads and from asynchronous work: CUTLASS's pipelines rely on it.
  Times consumed;
  FencedTimes fenced;
  /// What fences have made ready for a relaxed write to release, and how far.
  TimesByScope flushed;
  /// What relaxed reads have found released, from how far, for a fence to acquire.
  TimesByScope observed;

  void join(const Clock& other) {
    for_each_part(other, [](Times& own, const Times& theirs) { own.join(theirs); });
  }
  void clear() {
    for_each_part(*this, [](Times& own, const Times&) { own.clear(); });
  }
  bool operator==(const Clock&) const = default;

 private:
  template <class Visit>
  void for_each_part(const Clock& other, Visit visit) {
    visit(seen, other.seen);
    visit(consumed, other.consumed);
    fenced.for_each_part(other.fenced, visit);
    for (const Scope scope : kScopes) {
      visit(flushed.of(scope), other.flushed.of(scope));
      visit(observed.of(scope), other.observed.of(scope));
    }
  }
};

}  // namespace ptxgen::validator
