#include "ordering/guests.hpp"

namespace ptxgen::validator {

void Guests::restart() {
  for (Host& host : hosts_) {
    host.guests.clear();
    host.at_exit.clear();
    host.has_met_others = false;
  }
  early_.reset();
}

bool Guests::is_known_to_run(u32 host, Lanes lanes) const {
  const u32 own = order_.block_of(lanes.warp);
  if (own == host || hosts_[own].has_met_others) return true;
  const Times& seen = order_.clock_of(lanes.thread(lowest_lane(lanes.mask))).seen;
  for (Agent thread = 0; !order_.is_asynchronous(thread); ++thread) {
    if (seen[thread] != 0 && order_.block_of(thread / kWarpLanes) == host) return true;
  }
  return false;
}

void Guests::admit(u32 host, Deed deed, Lanes lanes, u32 site) {
  if (!early_ && !is_known_to_run(host, lanes))
    early_ = {deed.time, site, lanes.thread(lowest_lane(lanes.mask)), host, true};
  for (const u32 lane : EachLane{lanes.mask})
    hosts_[host].guests[deed.agent(lane)] = {deed.time, site, lanes.thread(lane), host};
}

void Guests::note_wait(Lanes lanes, const ClusterBarrier& barrier) {
  Host& host = hosts_[order_.block_of(lanes.warp)];
  host.has_met_others = true;
  host.at_exit.seen.join(barrier.passed());
}

void Guests::note_exit(Lanes lanes) {
  Host& host = hosts_[order_.block_of(lanes.warp)];
  if (hosts_.size() > 1 || !host.guests.empty()) order_.release(lanes, host.at_exit);
}

std::vector<Guests::Visit> Guests::untimely_visits() const {
  std::vector<Visit> visits;
  if (early_) visits.push_back(*early_);
  for (const auto& [guests, at_exit, has_met_others] : hosts_) {
    for (const auto& [agent, visit] : guests) {
      if (std::max(at_exit.seen[agent], at_exit.consumed[agent]) < visit.time)
        visits.push_back(visit);
    }
  }
  return visits;
}

}  // namespace ptxgen::validator
