#include "ordering/shadow.hpp"

namespace ptxgen::validator {
namespace {

using Kind = Access::Kind;

/// Sorts a read's lanes into groups of one offset, which need only one look at each cell. Returns
/// the first lane of each group. Two groups may have the same offset.
u32 group_by_offset(const Access& access, PerLane<u32>& groups) {
  std::array<u8, 64> latest_leaders;
  latest_leaders.fill(static_cast<u8>(lowest_lane(access.lanes.mask)));
  const int shift = std::countr_zero(access.bytes);
  u32 leaders = 0;
  for (const u32 lane : EachLane{access.lanes.mask}) {
    u8& leader = latest_leaders[(access.offsets[lane] >> shift) % latest_leaders.size()];
    if (leaders == 0 || access.offsets[leader] != access.offsets[lane]) {
      leader = static_cast<u8>(lane);
      leaders |= 1U << lane;
      groups[lane] = 0;
    }
    groups[leader] |= 1U << lane;
  }
  return leaders;
}

}  // namespace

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

  /// Several lanes at once, only if they read.
  void touch(Page& page, u32 lanes, u32 offset) {
    const u32 index = offset % kPageBytes >> page.cell_shift;
    Cell& cell = page.cells[index];
    if (access_.kind == Kind::Read && cell.is_written && !cell.has_atomic_writes &&
        !access_.needs_proxy_fence && is_surely_over(cell.write)) {
      mark_.lanes = lanes;
      return remember(page, cell, index);
    }
    offset_ = offset;
    for (const u32 lane : EachLane{lanes}) touch_alone(page, cell, index, lane);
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
    mark_.lanes = 1U << lane;
    if (access_.kind != Kind::Write) return visit(page, cell, index);
    // A store that changes nothing is harmless in any order, but later stores must follow it.
    if (has_lane(access_.unchanged, lane) && cell.write.lanes != 0 && !cell.has_atomic_writes &&
        order_.is_asynchronous(cell.write.first) == order_.is_asynchronous(mark_.first))
      return remember(page, cell, index);
    check(cell.write);
    for_each_visit(page, cell, index, [&](const Mark& mark) { check(mark); });
    cell = {mark_, true};
  }

  void visit(Page& page, Cell& cell, u32 index) {
    const Kind kind = access_.kind;
    if (!cell.is_written && kind != Kind::AtomicWrite) verdict.unwritten |= mark_.lanes;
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
    remember(page, cell, index);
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

  void remember(Page& page, Cell& cell, u32 index) const {
    if (page.visits.size() <= visitor_) page.visits.resize(visitor_ + 1);
    std::vector<Visits>& list = page.visits[visitor_];
    if (list.empty()) list.resize(page.cells.size());
    Visits& visits = list[index];
    Mark& latest = visits[0];
    const u64 bit = u64{1} << visitor_;
    if ((cell.visitors & bit) == 0) {
      cell.visitors |= bit;
      visits[1].lanes = 0;
    } else if (latest.time == mark_.time && latest.site == mark_.site &&
               latest.first == mark_.first && latest.kind == mark_.kind) {
      latest.lanes |= mark_.lanes;
      return;
    } else if (latest.lanes != mark_.lanes || latest.kind != mark_.kind) {
      visits[1] = latest;
    }
    latest = mark_;
  }

  const Order& order_;
  const Access& access_;
  u32 visitor_;
  const Times* seen_;
  std::array<Floor, 8> floors_{};
  Mark mark_;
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

u32 Shadow::visitor_for(Agent agent) {
  const auto found = std::find(visitors_.begin(), visitors_.end(), agent);
  const auto index = static_cast<u32>(found - visitors_.begin());
  if (found == visitors_.end()) visitors_.push_back(agent);
  return index % kVisitors;
}

Shadow::Verdict Shadow::touch(const Order& order, const Access& access) {
  if (access.lanes.mask == 0) return {};
  Visit visit(order, access, visitor_for(access.deed.first));
  const bool is_read = access.kind == Kind::Read;
  PerLane<u32> groups;
  for (const u32 lane : EachLane{is_read ? group_by_offset(access, groups) : access.lanes.mask}) {
    u32 offset = access.offsets[lane];
    const u32 cell_bytes = 1U << std::countr_zero(offset | access.bytes | kWidestCell);
    for (const u32 end = offset + access.bytes; offset < end;) {
      Page& page = pages_[offset / kPageBytes];
      if (page.cells.empty() || cell_bytes < 1U << page.cell_shift) page.refine(cell_bytes);
      visit.touch(page, is_read ? groups[lane] : 1U << lane, offset);
      offset += 1U << page.cell_shift;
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
