#pragma once

#include <map>

#include "cpu/inspect/history.hpp"

namespace ptxgen::cpu {

/// A conflict, and the memory that it is in.
struct Suspicion {
  validator::Conflict conflict;
  std::optional<u32> host{};  ///< the rank of the block whose shared memory it is
};

/// The loads that a later store turned out to race with.
///
/// Such a race matters only if the load's value was used, and by then the value has gone its way
/// unwatched. So the launch is run again, and these loads are followed from the start.
class OvertakenLoads {
 public:
  /// Any thread may call this, but not while another calls for_each().
  void add(const Suspicion& suspicion) {
    const validator::Conflict::Party& load = suspicion.conflict.earlier;
    const std::scoped_lock lock(mutex_);
    keep(key_of(load, suspicion.host, suspicion.conflict.place), suspicion);
  }
  /// Takes another's, and says whether any was new.
  bool merge(OvertakenLoads& other) {
    if (loads_.empty()) {
      loads_.swap(other.loads_);
      return !loads_.empty();
    }
    bool has_new = false;
    for (const auto& [key, suspicion] : other.loads_) has_new |= keep(key, suspicion);
    return has_new;
  }
  bool is_empty() const { return loads_.empty(); }

  /// Calls `visit` with those of one thread's load of some bytes, at a time.
  template <class Visit>
  void for_each(const validator::Conflict::Party& load, validator::Time time,
                std::optional<u32> host, u64 place, u32 bytes, Visit visit) const {
    const Key end = key_of(load, host, place + bytes);
    for (auto each = loads_.lower_bound(key_of(load, host, place));
         each != loads_.end() && each->first < end; ++each) {
      if (time > each->second.conflict.ordered_until) visit(each->second);
    }
  }

 private:
  using Key = std::tuple<u32, u32, u32, std::optional<u32>, u64>;

  static Key key_of(const validator::Conflict::Party& load, std::optional<u32> host, u64 place) {
    return {load.cluster, load.thread, load.site, host, place};
  }

  /// False if one that covers it is there already.
  bool keep(const Key& key, const Suspicion& suspicion) {
    const auto [known, is_new] = loads_.try_emplace(key, suspicion);
    if (suspicion.conflict.ordered_until >= known->second.conflict.ordered_until) return is_new;
    known->second = suspicion;
    return true;
  }

  std::mutex mutex_;
  std::map<Key, Suspicion> loads_;
};

/// What the sanitizers of one run of a launch share.
struct Inquiry {
  History& history;
  const OvertakenLoads& to_follow;  ///< from earlier runs
  OvertakenLoads found{};
};

/// Runs a launch under the sanitizer, and again if that leaves loads to follow. `run` is given the
/// job, with no output or profile after the first time, and whether to keep to one host thread.
void inquire(const Job& job, const std::function<void(const Job&, Inquiry&, bool)>& run);

}  // namespace ptxgen::cpu
