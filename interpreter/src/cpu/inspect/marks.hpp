// What the shadow of global memory keeps of accesses.
#pragma once

#include <set>
#include <utility>

#include "ordering/conflict.hpp"

namespace ptxgen::cpu {

/// One thread's access to a cell, in 16 bytes.
struct Mark {
  static constexpr u32 kThreadBits = 13;
  /// What `who` gains from one lane to the next.
  static constexpr u32 kNextLane = (1U << kThreadBits) + 1;
  static constexpr u32 kMostSites = 1U << 23;

  validator::Time time;  ///< 0 for no access
  u32 cluster;
  u32 who;  ///< the agent, above the thread
  u32 site : 23;
  /// Of a write: others stored this same value, and a reader may follow any one of them.
  bool is_agreed : 1;
  validator::Manner manner;

  explicit operator bool() const { return time != 0; }
  validator::Agent agent() const { return who >> kThreadBits; }
  u32 thread() const { return who % (1U << kThreadBits); }
};
static_assert(sizeof(Mark) == 16);

/// The visits to a cell that its two marks have no room for, a warp's instruction to an entry.
class Crowd {
 public:
  bool may_clash_with(validator::Manner manner) const {
    return !entries_.empty() &&
           (is_mixed_ || clash(entries_[0].first.manner, manner, validator::Scope::Device));
  }

  void add(const Mark& mark) {
    is_mixed_ |= !entries_.empty() && mark.manner != entries_[0].first.manner;
    if (entries_.empty() || !entries_.back().admit(mark)) entries_.push_back({mark, 1});
    has_observable_ |= is_observable(mark.manner);
    if (entries_.size() >= room_) forget_repeats();
  }

  void forget_observable() {
    if (std::exchange(has_observable_, false))
      std::erase_if(entries_, [](const Entry& entry) { return is_observable(entry.first.manner); });
  }

  /// Tests the latest first.
  template <class Test>
  bool has_any(Test test) const {
    return std::any_of(entries_.rbegin(), entries_.rend(), [&](Entry entry) {
      const u32 who = entry.first.who;
      for (const u32 lane : validator::EachLane{entry.lanes}) {
        entry.first.who = who + lane * Mark::kNextLane;
        if (test(entry.first)) return true;
      }
      return false;
    });
  }
  template <class Visit>
  void for_each(Visit visit) const {
    has_any([&](const Mark& mark) { return visit(mark), false; });
  }

 private:
  struct Entry {
    Mark first{};
    u32 lanes = 0;  ///< counting from the first's

    bool admit(const Mark& mark) {
      const u32 lane = mark.thread() - first.thread();
      const bool is_alike =
          lane < validator::kWarpLanes && mark.who == first.who + lane * Mark::kNextLane &&
          mark.time == first.time && mark.cluster == first.cluster && mark.site == first.site;
      if (is_alike) lanes |= 1U << lane;
      return is_alike;
    }
  };

  /// Keeps each instruction's latest visit, or threads that poll would fill memory.
  void forget_repeats() {
    std::set<std::array<u32, 4>> seen;
    const auto is_repeat = [&](const Entry& entry) {
      return !seen.insert({entry.first.cluster, entry.first.who, entry.first.site, entry.lanes})
                  .second;
    };
    entries_.erase(entries_.begin(),
                   std::remove_if(entries_.rbegin(), entries_.rend(), is_repeat).base());
    room_ = std::max(room_, 4 * static_cast<u32>(entries_.size()));
  }

  std::vector<Entry> entries_;
  u32 room_ = 256;
  bool has_observable_ = false;
  bool is_mixed_ = false;
};

}  // namespace ptxgen::cpu
