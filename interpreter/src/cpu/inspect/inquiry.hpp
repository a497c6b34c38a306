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
    loads_.try_emplace(key_of(load, suspicion.host, suspicion.conflict.place), suspicion);
  }
  /// Takes another's, and says whether any was new.
  bool merge(OvertakenLoads& other) {
    const std::size_t before = loads_.size();
    loads_.merge(other.loads_);
    return loads_.size() != before;
  }
  bool is_empty() const { return loads_.empty(); }

  /// Calls `visit` with those of one thread's load of some bytes.
  template <class Visit>
  void for_each(const validator::Conflict::Party& load, std::optional<u32> host, u64 place,
                u32 bytes, Visit visit) const {
    const Key end = key_of(load, host, place + bytes);
    for (auto each = loads_.lower_bound(key_of(load, host, place));
         each != loads_.end() && each->first < end; ++each)
      visit(each->second);
  }

 private:
  using Key = std::tuple<u32, u32, u32, std::optional<u32>, u64>;

  static Key key_of(const validator::Conflict::Party& load, std::optional<u32> host, u64 place) {
    return {load.cluster, load.thread, load.site, host, place};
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
