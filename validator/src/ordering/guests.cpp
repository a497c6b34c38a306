#include "ordering/guests.hpp"

namespace ptxgen::validator {

void Guests::restart() {
  for (Host& host : hosts_) {
    host.guests.clear();
    host.at_exit.clear();
  }
}

void Guests::admit(u32 host, Deed deed, Lanes lanes, u32 site) {
  for (const u32 lane : EachLane{lanes.mask})
    hosts_[host].guests[deed.agent(lane)] = {deed.time, site, lanes.thread(lane), host};
}

void Guests::note_wait(Lanes lanes, const ClusterBarrier& barrier) {
  hosts_[order_.block_of(lanes.warp)].at_exit.seen.join(barrier.passed());
}

void Guests::note_exit(Lanes lanes) {
  Host& host = hosts_[order_.block_of(lanes.warp)];
  if (hosts_.size() > 1 || !host.guests.empty()) order_.release(lanes, host.at_exit);
}

std::vector<Guests::Visit> Guests::late_visits() const {
  std::vector<Visit> late;
  for (const auto& [guests, at_exit] : hosts_) {
    for (const auto& [agent, visit] : guests) {
      if (std::max(at_exit.seen[agent], at_exit.consumed[agent]) < visit.time)
        late.push_back(visit);
    }
  }
  return late;
}

}  // namespace ptxgen::validator
