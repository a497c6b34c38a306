#include "ordering/shadow.hpp"

namespace ptxgen::validator {

using Kind = Access::Kind;

const Shadow::Grouping& Shadow::group_by_offset(const Access& access) {
  const u32 lanes = access.lanes.mask;
  const u32 first = access.offsets[lowest_lane(lanes)];
  for (const Grouping& known : groupings_) {
    if (known.lanes != kAllLanes || lanes != kAllLanes) continue;
    u32 differences = 0;
    for (u32 lane = 0; lane < kWarpLanes; ++lane)
      differences |= known.distances[lane] ^ (access.offsets[lane] - first);
    if (differences == 0) return known;
  }

  Grouping& fresh = groupings_[groupings_made_++ % groupings_.size()];
  std::array<u8, 64> latest_leaders;
  latest_leaders.fill(static_cast<u8>(lowest_lane(lanes)));
  const int shift = std::countr_zero(access.bytes);
  u32 leaders = 0;
  for (const u32 lane : EachLane{lanes}) {
    u8& leader = latest_leaders[(access.offsets[lane] >> shift) % latest_leaders.size()];
    if (leaders == 0 || access.offsets[leader] != access.offsets[lane]) {
      leader = static_cast<u8>(lane);
      leaders |= 1U << lane;
      fresh.groups[lane] = 0;
    }
    fresh.groups[leader] |= 1U << lane;
    fresh.distances[lane] = access.offsets[lane] - first;
  }
  fresh.lanes = lanes;
  fresh.leaders = leaders;
  return fresh;
}

/// One access on its way through the cells that it touches.
class Shadow::Visit {
 public:
  Visit(const Order& order, const Access& access, u32 visitor)
      : order_(order),
        access_(access),
        visitor_(visitor),
        seen_(order.seen_by_all(access.lanes)),
        mark_{access.deed.time,
              0,
              access.site,
              access.deed.first,
              static_cast<u16>(access.lanes.warp),
              access.kind,
              access.deed.is_per_lane} {}

  /// The cells of one page from `offset` to `end`. Several lanes at once, only if they read.
  void touch(Page& page, u32 lanes, u32 offset, u32 end) {
    const u32 cell_bytes = 1U << page.cell_shift;
    const bool is_plain_read = access_.kind == Kind::Read && !access_.needs_proxy_fence;
    Visits* const own = is_plain_read ? own_visits(page) : nullptr;
    for (u32 index = offset % kPageBytes >> page.cell_shift; offset < end;
         ++index, offset += cell_bytes) {
      Cell& cell = page.cells[index];
      if (is_plain_read && cell.is_written && !cell.has_atomic_writes &&
          is_surely_over(cell.write)) {
        remember(own[index], cell, lanes);
        continue;
      }
      offset_ = offset;
      for (const u32 lane : EachLane{lanes}) touch_alone(page, cell, index, lane);
    }
  }

  Verdict verdict;

 private:
  /// The time up to which the deeds of 32 consecutive agents are all over.
  struct Floor {
    Agent first = 0;
    Time time = 0;
  };

  /// A quick test that a mark precedes every lane. It fails for some that do.
  bool is_surely_over(const Mark& mark) {
    if (mark.lanes == 0) return true;
    if (seen_ == nullptr) return false;
    if (!mark.is_per_lane || (mark.lanes & (mark.lanes - 1)) == 0)
      return (*seen_)[mark.agent(lowest_lane(mark.lanes))] >= mark.time;
    Floor& floor = floors_[mark.warp % floors_.size()];
    if (floor.first != mark.first || floor.time == 0) {
      floor = {mark.first, (*seen_)[mark.first]};
      for (u32 lane = 1; lane < kWarpLanes && floor.time != 0; ++lane)
        floor.time = std::min(floor.time, (*seen_)[mark.first + lane]);
    }
    return floor.time >= mark.time;
  }

  void touch_alone(Page& page, Cell& cell, u32 index, u32 lane) {
    thread_ = access_.lanes.thread(lane);
    const u32 lanes = 1U << lane;
    if (access_.kind != Kind::Write) return visit(page, cell, index, lanes);
    // A store that changes nothing is harmless in any order, but later stores must follow it.
    if (has_lane(access_.unchanged, lane) && cell.write.lanes != 0 && !cell.has_atomic_writes &&
        order_.is_asynchronous(cell.write.first) == order_.is_asynchronous(mark_.first))
      return remember(own_visits(page)[index], cell, lanes);
    check(cell.write);
    for_each_visit(page, cell, index, [&](const Mark& mark) { check(mark); });
    cell.write = mark_;
    cell.write.lanes = lanes;
    cell.is_written = true;
    cell.has_atomic_writes = false;
    cell.visitors = 0;
  }

  void visit(Page& page, Cell& cell, u32 index, u32 lanes) {
    const Kind kind = access_.kind;
    if (!cell.is_written && kind != Kind::AtomicWrite) verdict.unwritten |= lanes;
    if (unordered_lanes(cell.write) != 0 && !is_vouched_for(page, cell, index)) check(cell.write);
    if (access_.needs_proxy_fence) check_fence(cell.write);
    if (writes(kind) || (kind == Kind::Read && cell.has_atomic_writes)) {
      for_each_visit(page, cell, index, [&](const Mark& mark) {
        const bool clashes =
            kind == Kind::Read ? is_atomic(mark.kind) && writes(mark.kind) : !is_atomic(mark.kind);
        if (clashes) check(mark);
      });
    }
    if (writes(kind)) cell.is_written = cell.has_atomic_writes = true;
    remember(own_visits(page)[index], cell, lanes);
  }

  template <class Each>
  static void for_each_visit(const Page& page, const Cell& cell, u32 index, Each each) {
    for (u64 visitors = cell.visitors; visitors != 0; visitors &= visitors - 1) {
      const auto visitor = static_cast<std::size_t>(std::countr_zero(visitors));
      for (const Mark& mark : page.visits[visitor][index]) each(mark);
    }
  }

  u32 unordered_lanes(const Mark& mark) const {
    u32 unordered = 0;
    for (const u32 lane : EachLane{mark.lanes})
      unordered |= u32{!order_.precedes(mark.agent(lane), mark.time, thread_)} << lane;
    return unordered;
  }

  /// Whether this thread follows somebody who stored the same value again, or has read it since.
  bool is_vouched_for(const Page& page, const Cell& cell, u32 index) const {
    bool is_vouched = false;
    for_each_visit(page, cell, index,
                   [&](const Mark& mark) { is_vouched |= unordered_lanes(mark) != mark.lanes; });
    return is_vouched;
  }

  void check(const Mark& mark) {
    if (is_surely_over(mark)) return;
    const u32 unordered = unordered_lanes(mark);
    if (unordered == 0) return;
    const u32 lane = lowest_lane(unordered);
    const bool lacks_wait = order_.lacks_wait(mark.agent(lane), mark.time, thread_);
    report(lacks_wait ? Conflict::Lack::Wait : Conflict::Lack::Barrier, mark, lane);
  }

  void check_fence(const Mark& write) {
    if (write.lanes == 0 || order_.is_asynchronous(write.first)) return;
    const u32 lane = lowest_lane(write.lanes);
    if (!order_.is_fenced(write.agent(lane), write.time, thread_))
      report(Conflict::Lack::ProxyFence, write, lane);
  }

  void report(Conflict::Lack lack, const Mark& mark, u32 lane) {
    if (verdict.conflict) return;
    verdict.conflict = {lack,
                        {mark.site, Lanes{mark.warp}.thread(lane), mark.kind},
                        {access_.site, thread_, access_.kind},
                        offset_};
  }

  /// By cell.
  Visits* own_visits(Page& page) const {
    if (page.visits.size() <= visitor_ || page.visits[visitor_].empty()) page.admit(visitor_);
    return page.visits[visitor_].data();
  }

  void remember(Visits& visits, Cell& cell, u32 lanes) const {
    Mark& latest = visits[0];
    const u64 bit = u64{1} << visitor_;
    if ((cell.visitors & bit) == 0) {
      cell.visitors |= bit;
      visits[1].lanes = 0;
    } else if (latest.time == mark_.time && latest.site == mark_.site &&
               latest.first == mark_.first && latest.kind == mark_.kind) {
      latest.lanes |= lanes;
      return;
    } else if (latest.lanes != lanes || latest.kind != mark_.kind) {
      visits[1] = latest;
    }
    latest = mark_;
    latest.lanes = lanes;
  }

  const Order& order_;
  const Access& access_;
  u32 visitor_;
  const Times* seen_;
  std::array<Floor, 8> floors_{};
  /// Without its lanes, since copying a mark that has just been changed would stall.
  const Mark mark_;
  u32 thread_ = 0;
  u32 offset_ = 0;
};

void Shadow::Page::refine(u32 cell_bytes) {
  const auto shift = static_cast<u32>(std::countr_zero(cell_bytes));
  if (cells.empty()) {
    cells.resize(kPageBytes >> shift);
  } else {
    stretch(cells, cell_shift - shift);
    for (std::vector<Visits>& list : visits) stretch(list, cell_shift - shift);
  }
  cell_shift = shift;
}

void Shadow::Page::admit(u32 visitor) {
  if (visits.size() <= visitor) visits.resize(visitor + 1);
  visits[visitor].resize(cells.size());
}

u32 Shadow::visitor_for(Agent agent) {
  const auto found = std::find(visitors_.begin(), visitors_.end(), agent);
  const auto index = static_cast<u32>(found - visitors_.begin());
  if (found == visitors_.end()) visitors_.push_back(agent);
  return index % kVisitors;
}

Shadow::Verdict Shadow::touch(const Order& order, const Access& access) {
  if (access.lanes.mask == 0 || access.bytes == 0) return {};
  Visit visit(order, access, visitor_for(access.deed.first));
  const Grouping* grouping = access.kind == Kind::Read ? &group_by_offset(access) : nullptr;
  for (const u32 lane : EachLane{grouping != nullptr ? grouping->leaders : access.lanes.mask}) {
    u32 offset = access.offsets[lane];
    const u32 cell_bytes = 1U << std::countr_zero(offset | access.bytes | kWidestCell);
    for (const u32 end = offset + access.bytes; offset < end;) {
      Page& page = pages_[offset / kPageBytes];
      if (page.cells.empty() || cell_bytes < 1U << page.cell_shift) page.refine(cell_bytes);
      const u32 stop = std::min(end, (offset / kPageBytes + 1) * kPageBytes);
      visit.touch(page, grouping != nullptr ? grouping->groups[lane] : 1U << lane, offset, stop);
      offset = stop;
    }
  }
  return visit.verdict;
}

void Shadow::clear() {
  visitors_.clear();
  for (Page& page : pages_) {
    page.cells.clear();
    for (std::vector<Visits>& list : page.visits) list.clear();
  }
}

}  // namespace ptxgen::validator
