#include "ordering/shadow.hpp"

#include <utility>

namespace ptxgen::validator {

using Lack = Conflict::Lack;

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
  Visit(const Order& order, const Access& access, u32 visitor, Finds finds,
        std::vector<Conflict>& conflicts)
      : order_(order),
        access_(access),
        visitor_(visitor),
        finds_(finds),
        conflicts_(conflicts),
        seen_(order.seen_by_all(access.lanes)),
        mark_{access.deed.time,
              0,
              access.site,
              access.deed.first,
              static_cast<u16>(access.lanes.warp),
              access.manner,
              access.deed.is_per_lane} {}

  /// The cells of one page from `offset` to `end`. Several lanes at once, only if they read.
  void touch(Page& page, u32 lanes, u32 offset, u32 end) {
    cell_bytes_ = 1U << page.cell_shift;
    const bool is_plain_read = access_.manner.kind == AccessKind::Read;
    Visits* const own = is_plain_read ? own_visits(page) : nullptr;
    for (u32 index = offset % kPageBytes >> page.cell_shift; offset < end;
         ++index, offset += cell_bytes_) {
      Cell& cell = page.cells[index];
      if (is_plain_read && cell.is_written && !cell.has_atomic_writes && is_settled(cell.write)) {
        remember(own[index], page, index, lanes);
        continue;
      }
      offset_ = offset;
      for (const u32 lane : EachLane{lanes}) touch_alone(page, cell, index, lane);
    }
  }

  /// Takes the groups of a plain read, while each has one cell of one page, whose write is over.
  /// Returns the leaders of those that are left.
  u32 read_cells(std::vector<Page>& pages, const Grouping& grouping) {
    u32 leaders = grouping.leaders;
    const u32 first = access_.offsets[lowest_lane(leaders)] / kPageBytes * kPageBytes;
    Page& page = pages[first / kPageBytes];
    const u32 shift = page.cell_shift;
    if (page.cells.empty() || access_.bytes != 1U << shift) return leaders;
    Visits* const own = own_visits(page);
    const u32 strays = ~(kPageBytes - access_.bytes);
    for (; leaders != 0; leaders &= leaders - 1) {
      const u32 lane = lowest_lane(leaders);
      const u32 offset = access_.offsets[lane] - first;
      if ((offset & strays) != 0) break;
      const Cell& cell = page.cells[offset >> shift];
      if (!cell.is_written || cell.has_atomic_writes || !is_settled(cell.write)) break;
      remember(own[offset >> shift], page, offset >> shift, grouping.groups[lane]);
    }
    return leaders;
  }

  u32 unwritten_lanes = 0;

 private:
  static constexpr Time kNever = ~Time{0};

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

  [[gnu::noinline]] void touch_alone(Page& page, Cell& cell, u32 index, u32 lane) {
    thread_ = access_.lanes.thread(lane);
    const u32 lanes = 1U << lane;
    if (access_.manner.kind != AccessKind::Write) return visit(page, cell, index, lanes);
    // A store that changes nothing is harmless in any order, but later stores must follow it.
    if (has_lane(access_.unchanged, lane) && cell.write.lanes != 0 && !cell.has_atomic_writes &&
        order_.is_asynchronous(cell.write.first) == order_.is_asynchronous(mark_.first)) {
      // It could have come first, and been overwritten by the write before.
      if (unordered_lanes(cell.write) != 0) check(page.earlier_writes[index]);
      return remember(own_visits(page)[index], page, index, lanes);
    }
    check(cell.write);
    for_each_visit(page, cell.visitors & unfinished_visitors(page), index,
                   [&](const Mark& mark) { check_visit(page, index, mark); });
    if (cell.has_older_visits) page.forget_older(index);
    page.earlier_writes[index] = cell.write;
    cell = {.write = mark_, .is_written = true};
    cell.write.lanes = lanes;
  }

  void visit(Page& page, Cell& cell, u32 index, u32 lanes) {
    const AccessKind kind = access_.manner.kind;
    if (!cell.is_written && kind != AccessKind::AtomicWrite && kind != AccessKind::SplitUpdate) {
      unwritten_lanes |= lanes;
      if (finds_ == Finds::All) report(Lack::Writer, {}, 0);
    }
    // It may instead follow somebody who stored the same value again.
    if (unordered_lanes(cell.write) == 0 || !follows_any(AccessKind::Write, page, index))
      check(cell.write);
    if (writes(kind) || cell.has_atomic_writes) {
      for_each_visit(page, cell.visitors, index, [&](Mark& mark) {
        const bool changed_nothing = mark.manner.kind == AccessKind::Write;
        if ((writes(kind) || !changed_nothing) &&
            clash(mark.manner, access_.manner, order_.distance(mark.warp, mark_.warp)))
          check_visit(page, index, mark);
        if (absorbs_writes(access_.manner) && is_observable(mark.manner)) mark.lanes = 0;
      });
    }
    if (writes(kind)) cell.is_written = cell.has_atomic_writes = true;
    remember(own_visits(page)[index], page, index, lanes);
  }

  /// Those whose visits to a page are not all known to be over. A pipeline refills pages with none.
  u64 unfinished_visitors(Page& page) {
    const bool is_generic = !is_async(access_.manner.proxy);
    if (is_generic && page.settled_for.test(mark_.warp)) return 0;
    if (std::exchange(surveyed_, &page) == &page) return unfinished_;
    unfinished_ = 0;
    for (u32 visitor = 0; visitor < page.summaries.size(); ++visitor)
      unfinished_ |= u64{!is_settled(page.summaries[visitor])} << visitor;
    if (unfinished_ == 0 && access_.lanes.mask == kAllLanes) page.settled_for.set(mark_.warp);
    return unfinished_;
  }

  template <class Each>
  static void for_each_visit(Page& page, u64 visitors, u32 index, Each each) {
    const Cell& cell = page.cells[index];
    for (; visitors != 0; visitors &= visitors - 1) {
      const auto visitor = static_cast<std::size_t>(std::countr_zero(visitors));
      for (Mark& mark : page.visits[visitor][index]) {
        if (mark.lanes != 0) each(mark);
      }
      if (!cell.has_older_visits || page.older[visitor].empty()) continue;
      for (Mark& mark : page.older[visitor][index]) each(mark);
    }
  }

  u32 unordered_lanes(const Mark& mark) const {
    u32 unordered = 0;
    for (const u32 lane : EachLane{mark.lanes})
      unordered |= u32{!order_.precedes(mark.manner, mark.agent(lane), mark.time, thread_)} << lane;
    return unordered;
  }

  /// Whether this thread follows some visit of a kind.
  bool follows_any(AccessKind kind, Page& page, u32 index) const {
    bool follows = false;
    for_each_visit(page, page.cells[index].visitors, index, [&](const Mark& mark) {
      follows |= mark.manner.kind == kind && unordered_lanes(mark) != mark.lanes;
    });
    return follows;
  }

  void check_visit(Page& page, u32 index, const Mark& mark) {
    const bool is_observed = is_observable(mark.manner) && access_.manner.scope == Scope::None &&
                             unordered_lanes(mark) != 0 &&
                             follows_any(AccessKind::AtomicRead, page, index);
    // Triton has TMA overwrite the address that `tcgen05.alloc` gave, with no fence after its
    // loads.
    const Mark& write = page.cells[index].write;
    const bool is_of_allocation = write.manner.proxy == Proxy::Either &&
                                  !order_.is_asynchronous(write.first) && !writes(mark.manner.kind);
    if (!is_observed && !(is_of_allocation && unordered_lanes(mark) == 0)) check(mark);
  }

  bool is_settled(const Mark& mark) {
    return mark.lanes == 0 ||
           (is_surely_over(mark) && !(is_async(access_.manner.proxy) && may_lack_fence(mark)));
  }

  void check(const Mark& mark) {
    if (!is_settled(mark)) check_each_lane(mark);
  }

  [[gnu::noinline]] void check_each_lane(const Mark& mark) {
    const u32 unordered = unordered_lanes(mark);
    for (const u32 lane : EachLane{unordered}) report(lack_after(mark, lane), mark, lane);
    if (!is_async(access_.manner.proxy) || !may_lack_fence(mark)) return;
    const Clock& clock = order_.clock_of(thread_);
    for (const u32 lane : EachLane{mark.lanes & ~unordered}) {
      const Agent agent = mark.agent(lane);
      if (clock.fenced.shared[agent] >= mark.time) continue;
      if (writes(mark.manner.kind) || clock.consumed[agent] < mark.time) {
        report(Lack::ProxyFence, mark, lane);
      } else if (finds_ == Finds::First && conflicts_.empty()) {
        report(Lack::FenceAtArrival, mark, lane);
      }
    }
  }

  Lack lack_after(const Mark& mark, u32 lane) const {
    const Agent agent = mark.agent(lane);
    const Scope distance = order_.distance(mark.warp, mark_.warp);
    const TimesByScope& observed = order_.clock_of(thread_).observed;
    const bool is_observed = std::any_of(observed.begin(), observed.end(), [&](const Times& times) {
      return times[agent] >= mark.time;
    });
    if (!is_observed && order_.lacks_wait(agent, mark.time, thread_)) return Lack::Wait;
    return lack_between(mark.manner, access_.manner, distance, is_observed);
  }

  /// For an access in the async proxy. Triton and CUTLASS give `wgmma` what `cp.async` has written,
  /// with no fence.
  bool may_lack_fence(const Mark& mark) const {
    return mark.manner.proxy == Proxy::Generic &&
           !(access_.manner.proxy == Proxy::Mma && order_.is_asynchronous(mark.first));
  }

  void report(Lack lack, const Mark& mark, u32 lane) {
    if (finds_ == Finds::First && !conflicts_.empty()) {
      if (conflicts_.back().lack != Lack::FenceAtArrival) return;
      conflicts_.pop_back();
    }
    const u32 cluster = order_.cluster();
    const Clock& clock = order_.clock_of(thread_);
    conflicts_.push_back(
        {lack,
         {mark.site, Lanes{mark.warp}.thread(lane), mark.manner, cluster},
         {access_.site, thread_, access_.manner, cluster},
         offset_,
         cell_bytes_,
         (lack == Lack::ProxyFence ? clock.fenced.shared : clock.seen)[mark.agent(lane)]});
  }

  /// By cell, for a visit that is about to be remembered.
  Visits* own_visits(Page& page) {
    if (&page != visited_) enter(page);
    return page.visits[visitor_].data();
  }

  void enter(Page& page) {
    if (page.summaries.size() <= visitor_ || page.visits[visitor_].size() != page.cells.size())
      page.admit(visitor_);
    Mark& summary = page.summaries[visitor_];
    if (summary.lanes == 0) summary = mark_;
    summary.time = is_alike(summary, mark_) ? std::max(summary.time, mark_.time) : kNever;
    summary.lanes |= access_.lanes.mask;
    page.settled_for.reset();
    visited_ = &page;
    surveyed_ = nullptr;
  }

  [[gnu::always_inline]] void remember(Visits& visits, Page& page, u32 index, u32 lanes) const {
    auto& [latest, earlier] = visits;
    Cell& cell = page.cells[index];
    const u64 bit = u64{1} << visitor_;
    if ((cell.visitors & bit) == 0) {
      cell.visitors |= bit;
      earlier.lanes = 0;
    } else if (latest.time == mark_.time && latest.site == mark_.site && is_alike(latest, mark_)) {
      latest.lanes |= lanes;
      return;
    } else if ((latest.lanes & ~lanes) != 0 || !is_alike(latest, mark_)) {
      const u32 superseded =
          (is_alike(earlier, mark_) ? lanes : 0) | (is_alike(earlier, latest) ? latest.lanes : 0);
      if ((earlier.lanes & ~superseded) != 0) page.keep_older(visitor_, index, earlier);
      earlier = latest;
    }
    latest = mark_;
    latest.lanes = lanes;
  }

  const Order& order_;
  const Access& access_;
  u32 visitor_;
  Finds finds_;
  std::vector<Conflict>& conflicts_;
  const Times* seen_;
  std::array<Floor, 8> floors_{};
  /// Without its lanes, since copying a mark that has just been changed would stall.
  const Mark mark_;
  const Page* visited_ = nullptr;
  const Page* surveyed_ = nullptr;
  u64 unfinished_ = 0;  ///< of the page surveyed
  u32 thread_ = 0;
  u32 offset_ = 0;
  u32 cell_bytes_ = 0;
};

void Shadow::Page::refine(u32 cell_bytes) {
  const auto shift = static_cast<u32>(std::countr_zero(cell_bytes));
  if (cells.empty()) {
    cells.resize(kPageBytes >> shift);
    earlier_writes.assign(cells.size(), {});
  } else {
    for (std::vector<Visits>& list : visits)
      list.size() == cells.size() ? stretch(list, cell_shift - shift) : list.clear();
    stretch(cells, cell_shift - shift);
    stretch(earlier_writes, cell_shift - shift);
    for (auto& lists : older) stretch(lists, cell_shift - shift);
  }
  cell_shift = shift;
}

void Shadow::Page::admit(u32 visitor) {
  if (visits.size() <= visitor) visits.resize(visitor + 1);
  summaries.resize(visits.size());
  visits[visitor].resize(cells.size());
}

void Shadow::Page::keep_older(u32 visitor, u32 index, const Mark& mark) {
  older.resize(kVisitors);
  older[visitor].resize(cells.size());
  cells[index].has_older_visits = true;
  std::vector<Mark>& marks = older[visitor][index];
  for (Mark& each : marks) each.lanes &= is_alike(each, mark) ? ~mark.lanes : kAllLanes;
  std::erase_if(marks, [](const Mark& each) { return each.lanes == 0; });
  marks.push_back(mark);
}

void Shadow::Page::forget_older(u32 index) {
  for (u64 visitors = cells[index].visitors; visitors != 0; visitors &= visitors - 1) {
    auto& lists = older[static_cast<std::size_t>(std::countr_zero(visitors))];
    if (!lists.empty()) lists[index].clear();
  }
}

u32 Shadow::visitor_for(Agent agent) {
  const auto found = std::find(visitors_.begin(), visitors_.end(), agent);
  const auto index = static_cast<u32>(found - visitors_.begin());
  if (found == visitors_.end()) visitors_.push_back(agent);
  return index % kVisitors;
}

u32 Shadow::touch(const Order& order, const Access& access, std::vector<Conflict>& conflicts) {
  if (access.lanes.mask == 0 || access.bytes == 0) return 0;
  Visit visit(order, access, visitor_for(access.deed.first), finds_, conflicts);
  const Grouping* grouping =
      access.manner.kind == AccessKind::Read ? &group_by_offset(access) : nullptr;
  const u32 lanes = grouping != nullptr ? visit.read_cells(pages_, *grouping) : access.lanes.mask;
  for (const u32 lane : EachLane{lanes}) {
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
  return visit.unwritten_lanes;
}

// The lists of visits stay, since a cell says which of them mean anything.
void Shadow::clear() {
  visitors_.clear();
  for (Page& page : pages_) {
    page.cells.clear();
    page.older.clear();
    page.summaries.clear();
  }
}

}  // namespace ptxgen::validator
