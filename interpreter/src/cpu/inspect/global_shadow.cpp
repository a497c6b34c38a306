#include "cpu/inspect/global_shadow.hpp"

#include <cstring>
#include <thread>
#include <utility>

#include "cpu/inspect/marks.hpp"
#include "cpu/inspect/overwritten.hpp"

namespace ptxgen::cpu {
namespace {

using validator::AccessKind;
using validator::Conflict;
using validator::Scope;
using validator::Time;
using Lack = Conflict::Lack;

constexpr u32 kPageBytes = Overwritten::kPageBytes;
constexpr u32 kWidestCell = 16;
constexpr u32 kCellsAhead = 8;
/// Neighbouring lanes that touch neighbouring bytes share a mark, so many at a time.
constexpr u32 kRunShift = 3;
constexpr u32 kRunLanes = 1U << kRunShift;

/// Held for one warp's access, which is too short to sleep for.
class SpinLock {
 public:
  void lock() {
    while (is_held_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
  }
  void unlock() { is_held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> is_held_ = false;
};

}  // namespace

/// Cells are as wide as the narrowest access to their page. A list is empty until it has a mark, as
/// most memory is only read or only written. While a page has seen only runs, a cell is as wide as
/// one, and its marks are those of its first lane.
struct GlobalShadow::Page {
  enum class Cells : std::uint8_t { Unused, Runs, Lanes };

  SpinLock lock;
  u32 cell_shift = std::countr_zero(kWidestCell);
  u32 last_launch = 0;  ///< the first cluster of the last that touched it
  bool is_only_read = true;
  Cells cells = Cells::Unused;
  std::vector<Mark> writes;
  std::vector<Mark> earlier_writes;  ///< which those replaced
  std::array<std::vector<Mark>, 2> visits;
  std::vector<Crowd> crowds;
  std::unique_ptr<Overwritten> overwritten;

  template <class T>
  T& in(std::vector<T>& list, u32 cell) const {
    if (list.empty()) list.resize(kPageBytes >> cell_shift);
    return list[cell];
  }

  void refine(u32 shift) {
    for (std::vector<Mark>* list : {&writes, &earlier_writes, &visits[0], &visits[1]})
      validator::stretch(*list, cell_shift - shift);
    validator::stretch(crowds, cell_shift - shift);
    cell_shift = shift;
  }

  /// Gives each lane of each run its own marks.
  void split_runs() {
    if (std::exchange(cells, Cells::Lanes) != Cells::Runs) return;
    refine(cell_shift - kRunShift);
    for (std::vector<Mark>* list : {&writes, &visits[0], &visits[1]}) {
      for (u32 cell = 0; cell < list->size(); ++cell) {
        if (Mark& mark = (*list)[cell]) mark.who += cell % kRunLanes * Mark::kNextLane;
      }
    }
  }

  void save(u32 offset, const std::byte* place, u32 bytes) {
    is_only_read = false;
    if (!overwritten) overwritten = std::make_unique_for_overwrite<Overwritten>();
    overwritten->save(offset, place, bytes);
  }

  void forget_observable(u32 cell) {
    for (std::vector<Mark>& list : visits) {
      if (!list.empty() && is_observable(list[cell].manner)) list[cell] = {};
    }
    if (!crowds.empty()) crowds[cell].forget_observable();
  }

  template <class Each>
  void for_each_visit(u32 cell, Each each) const {
    for (const std::vector<Mark>& list : visits) {
      if (!list.empty() && list[cell]) each(list[cell]);
    }
    if (!crowds.empty()) crowds[cell].for_each(each);
  }
};

class GlobalShadow::Visitor::Visit {
 public:
  Visit(Visitor& visitor, const Access& access, std::vector<Conflict>& conflicts)
      : visitor_(visitor),
        order_(visitor.order_),
        launch_(visitor.shadow_.launch_),
        access_(access),
        conflicts_(conflicts),
        mark_{access.deed.time, order_.cluster(), 0, access.site % Mark::kMostSites, false,
              access.manner} {}

  [[gnu::always_inline]] void touch_lane(u32 lane) {
    thread_ = access_.lanes.thread(lane);
    who_ = access_.deed.agent(lane) << Mark::kThreadBits | thread_;
    std::byte* const first = access_.places[lane];
    const auto start = reinterpret_cast<u64>(first);
    const auto shift = static_cast<u32>(std::countr_zero(start | access_.bytes | kWidestCell));
    const AccessKind kind = access_.manner.kind;
    for (u32 done = 0; done < access_.bytes; done += bytes_) {
      Page& page = hold(start + done);
      if (page.cells != Page::Cells::Lanes) page.split_runs();
      if (shift < page.cell_shift) page.refine(shift);
      const auto offset = static_cast<u32>((start + done) % kPageBytes);
      const u32 cell = offset >> page.cell_shift;
      bytes_ = 1U << page.cell_shift;
      place_ = first + done;
      if (writes(kind)) page.save(offset, place_, bytes_);
      if (page.is_only_read) {
        remember(page, cell);
      } else if (kind != AccessKind::Write) {
        visit(page, cell);
      } else if (access_.values == nullptr) {
        write(page, cell);
      } else {
        store(page, cell, access_.values + std::size_t{lane} * access_.bytes + done);
      }
    }
  }

  /// Whether the access is of a kind that touch_run() takes.
  bool may_have_runs() const {
    const AccessKind kind = access_.manner.kind;
    return (kind == AccessKind::Read || kind == AccessKind::Write) && access_.deed.is_per_lane &&
           std::has_single_bit(access_.bytes) && access_.bytes <= kWidestCell;
  }

  /// Marks the run that begins at a lane, if it is one and plainly has no conflict.
  bool touch_run(u32 lane) {
    std::byte* const first = access_.places[lane];
    const auto start = reinterpret_cast<u64>(first);
    const u32 bytes = access_.bytes * kRunLanes;
    u64 strays = start & (bytes - 1);
    for (u32 i = 1; i < kRunLanes; ++i)
      strays |= reinterpret_cast<u64>(access_.places[lane + i]) ^ (start + u64{i} * access_.bytes);
    if (strays != 0) return false;
    Page& page = hold(start);
    if (page.cells == Page::Cells::Unused) {
      page.cells = Page::Cells::Runs;
      page.cell_shift = static_cast<u32>(std::countr_zero(bytes));
    }
    if (page.cells != Page::Cells::Runs || 1U << page.cell_shift != bytes) return false;

    thread_ = access_.lanes.thread(lane);
    who_ = access_.deed.agent(lane) << Mark::kThreadBits | thread_;
    const auto offset = static_cast<u32>(start % kPageBytes);
    const u32 cell = offset >> page.cell_shift;
    if (access_.manner.kind == AccessKind::Read) return read_run(page, cell);
    const auto is_over = [&](const std::vector<Mark>& list) {
      return list.empty() || is_complete(list[cell]) || is_own_earlier(list[cell]);
    };
    if (!is_over(page.visits[0]) || !is_over(page.visits[1]) ||
        !is_complete(page.in(page.writes, cell)))
      return false;
    for (std::vector<Mark>& list : page.visits) {
      if (!list.empty()) list[cell] = {};
    }
    stamp(page.writes[cell]);
    page.save(offset, first, bytes);
    if (access_.values != nullptr)
      std::memcpy(first, access_.values + std::size_t{lane} * access_.bytes, bytes);
    return true;
  }

 private:
  /// Whether each thread of a run made a mark itself, with an ordinary instruction as it does now.
  bool is_own_earlier(const Mark& mark) const {
    return is_own(mark) && mark.who == who_ && mark.agent() == thread_ &&
           access_.manner.proxy == validator::Proxy::Generic;
  }

  bool read_run(Page& page, u32 cell) const {
    if (!page.writes.empty() && !is_complete(page.writes[cell])) return false;
    const auto take = [&](Mark& mark) {
      if (!is_complete(mark) && !(mark.manner == access_.manner && is_own_earlier(mark)))
        return false;
      stamp(mark);
      return true;
    };
    Mark& first = page.in(page.visits[0], cell);
    if (take(first)) return true;
    Mark& second = page.in(page.visits[1], cell);
    return (is_needless_after(first, second) && !is_own(second)) || take(second);
  }

  Page& hold(u64 address) {
    if (page_ == nullptr || address / kPageBytes != page_number_) {
      if (held_) held_.unlock();
      page_number_ = address / kPageBytes;
      page_ = &visitor_.page_at(address);
      held_ = std::unique_lock(page_->lock);
    }
    return *page_;
  }

  bool is_own(const Mark& mark) const { return mark.cluster == mark_.cluster; }
  bool is_of_this_launch(const Mark& mark) const { return mark.cluster >= launch_.first_cluster; }
  /// Also true of an empty mark.
  bool is_complete(const Mark& mark) const { return mark.cluster < launch_.first_running; }

  bool is_in(const validator::Times& times, const Mark& mark) const {
    return is_own(mark) ? times[mark.agent()] >= mark.time
                        : times.abroad().knows(mark.cluster, mark.agent(), mark.time);
  }

  bool precedes(const Mark& mark) const {
    if (is_own(mark)) return order_.precedes(mark.manner, mark.agent(), mark.time, thread_);
    return is_complete(mark) || is_in(order_.clock_of(thread_).seen, mark);
  }

  Scope distance_to(const Mark& mark) const {
    return is_own(mark) ? order_.distance(mark.thread() / validator::kWarpLanes, access_.lanes.warp)
                        : Scope::Device;
  }

  void check(const Mark& mark) {
    if (is_complete(mark)) return;
    if (!precedes(mark)) return report(lack_after(mark), mark);
    if (access_.manner.proxy == validator::Proxy::ReadOnly && is_of_this_launch(mark))
      return report(Lack::Coherence, mark);
    // Triton lets a TMA store overwrite what it has loaded, with no fence for global memory.
    const bool is_of_map = access_.manner.proxy == validator::Proxy::Map;
    if (!(is_of_map || is_async(access_.manner.proxy)) || !writes(mark.manner.kind) ||
        mark.manner.proxy != validator::Proxy::Generic || !is_of_this_launch(mark))
      return;
    const validator::FencedTimes& fenced = order_.clock_of(thread_).fenced;
    if (!is_in(is_of_map ? fenced.maps : fenced.global, mark)) report(Lack::ProxyFence, mark);
  }

  Lack lack_after(const Mark& mark) const {
    const validator::Clock& clock = order_.clock_of(thread_);
    const bool is_observed = std::any_of(clock.observed.begin(), clock.observed.end(),
                                         [&](const auto& times) { return is_in(times, mark); });
    if (!is_observed && !is_of_this_launch(mark)) return Lack::GridWait;
    // Of another cluster, it shows only that the issuing thread has released, and not this.
    const bool lacks_wait = is_own(mark)
                                ? order_.lacks_wait(mark.agent(), mark.time, thread_)
                                : mark.agent() != mark.thread() &&
                                      clock.seen.abroad().knows(mark.cluster, mark.thread(), 1);
    if (lacks_wait && !is_observed) return Lack::Wait;
    return lack_between(mark.manner, access_.manner, distance_to(mark), is_observed);
  }

  Time known_time_of(const Mark& mark) const {
    const validator::Times& seen = order_.clock_of(thread_).seen;
    return is_own(mark) ? seen[mark.agent()] : seen.abroad().time_of(mark.cluster, mark.agent());
  }

  void report(Lack lack, const Mark& mark) {
    conflicts_.push_back({lack,
                          {mark.site, mark.thread(), mark.manner, mark.cluster},
                          {access_.site, thread_, access_.manner, mark_.cluster},
                          reinterpret_cast<u64>(place_),
                          bytes_,
                          known_time_of(mark)});
  }

  void write(Page& page, u32 cell) {
    Mark& last = page.in(page.writes, cell);
    check(last);
    if (!is_complete(last) || !page.earlier_writes.empty())
      page.in(page.earlier_writes, cell) = last;
    stamp(last);
    if (page.visits[0].empty()) return;
    page.for_each_visit(cell, [&](const Mark& mark) { check_visit(page, cell, mark); });
    for (std::vector<Mark>& list : page.visits) {
      if (!list.empty()) list[cell] = {};
    }
    if (!page.crowds.empty()) page.crowds[cell] = {};
  }

  /// The value goes to memory now, under the page's lock, so that of two host threads that store
  /// the same value, the second is sure to find it there.
  void store(Page& page, u32 cell, const std::byte* value) {
    Mark& last = page.in(page.writes, cell);
    if (is_of_this_launch(last) && std::memcmp(place_, value, bytes_) == 0) {
      if (!precedes(last)) {
        last.is_agreed = true;
        // It could have come first, and been overwritten by the write before.
        if (!page.earlier_writes.empty()) check(page.earlier_writes[cell]);
      }
      return remember(page, cell);
    }
    write(page, cell);
    bytes_ == kWidestCell ? std::memcpy(place_, value, kWidestCell)
                          : std::memcpy(place_, value, bytes_);
  }

  /// Whether this thread follows some visit of a kind.
  bool follows_any(AccessKind kind, const Page& page, u32 cell) const {
    const auto is_one = [&](const Mark& mark) {
      return mark.manner.kind == kind && !is_complete(mark) && precedes(mark);
    };
    return std::any_of(page.visits.begin(), page.visits.end(),
                       [&](const auto& list) { return !list.empty() && is_one(list[cell]); }) ||
           (!page.crowds.empty() && page.crowds[cell].has_any(is_one));
  }

  void check_visit(const Page& page, u32 cell, const Mark& mark) {
    const bool is_observed = is_observable(mark.manner) && access_.manner.scope == Scope::None &&
                             !precedes(mark) && follows_any(AccessKind::AtomicRead, page, cell);
    if (!is_observed) check(mark);
  }

  /// Lanes that know the same need not each go through one crowd. Two must, for each other's marks.
  bool is_fresh_look() {
    const std::pair<const std::byte*, const validator::Clock*> look{place_,
                                                                    &order_.clock_of(thread_)};
    looks_ = std::exchange(last_look_, look) == look && conflicts_.empty() ? looks_ + 1 : 1;
    return looks_ <= 2;
  }

  void visit(Page& page, u32 cell) {
    const bool is_write = writes(access_.manner.kind);
    if (!page.writes.empty() &&
        (is_write || !page.writes[cell].is_agreed || !follows_any(AccessKind::Write, page, cell)))
      check(page.writes[cell]);
    const auto check_if_clashing = [&](const Mark& mark) {
      const bool changed_nothing = mark.manner.kind == AccessKind::Write;
      if ((is_write || (writes(mark.manner.kind) && !changed_nothing)) && mark &&
          clash(mark.manner, access_.manner, distance_to(mark)))
        check_visit(page, cell, mark);
    };
    for (const std::vector<Mark>& list : page.visits) {
      if (list.empty()) break;
      check_if_clashing(list[cell]);
    }
    if (!page.crowds.empty() && page.crowds[cell].may_clash_with(access_.manner) && is_fresh_look())
      page.crowds[cell].for_each(check_if_clashing);
    if (absorbs_writes(access_.manner)) page.forget_observable(cell);
    remember(page, cell);
  }

  /// Whether whatever must follow a mark and this access need only be held against this.
  bool supersedes(const Mark& mark) const {
    return is_complete(mark) || (mark.manner == access_.manner && precedes(mark));
  }

  /// Where clusters cannot be ordered, like reads from two of them stand for any more. Leaving
  /// those alone spares the host's threads each other's cache lines.
  bool is_needless_after(const Mark& a, const Mark& b) const {
    return !launch_.can_release && a.cluster != b.cluster && a.manner == access_.manner &&
           b.manner == access_.manner && access_.manner.kind == AccessKind::Read &&
           is_of_this_launch(a) && is_of_this_launch(b);
  }

  [[gnu::always_inline]] void remember(Page& page, u32 cell) const {
    // A loop reads many rows by turns, which the processor does not foresee.
    const u32 ahead = std::min(cell + kCellsAhead, (kPageBytes >> page.cell_shift) - 1);
    Mark& first = page.in(page.visits[0], cell);
    __builtin_prefetch(&page.visits[0][ahead], 0, 2);
    if (supersedes(first)) return stamp(first);
    Mark& second = page.in(page.visits[1], cell);
    __builtin_prefetch(&page.visits[1][ahead], 0, 2);
    if (is_needless_after(first, second) && !is_own(second)) return;
    if (!supersedes(second)) page.in(page.crowds, cell).add(second);
    stamp(second);
  }

  /// In two steps, since copying a mark that has just been changed would stall.
  void stamp(Mark& mark) const {
    mark = mark_;
    mark.who = who_;
  }

  Visitor& visitor_;
  const validator::Order& order_;
  const Launch launch_;
  const Access& access_;
  std::vector<Conflict>& conflicts_;
  const Mark mark_;
  u32 who_ = 0;
  u32 thread_ = 0;
  std::byte* place_ = nullptr;
  u32 bytes_ = 0;  ///< of the cell there
  std::pair<const std::byte*, const validator::Clock*> last_look_;
  u32 looks_ = 0;
  u64 page_number_ = 0;
  Page* page_ = nullptr;
  std::unique_lock<SpinLock> held_;
};

GlobalShadow::GlobalShadow() = default;
GlobalShadow::~GlobalShadow() = default;

void GlobalShadow::begin(const Launch& launch) {
  launch_ = launch;
  std::erase_if(pages_,
                [&](const auto& each) { return each.second->last_launch < launch.first_running; });
}

void GlobalShadow::commit(Heap& heap) {
  for (const auto& [number, page] : pages_) {
    if (const std::unique_ptr<Overwritten> overwritten = std::move(page->overwritten)) {
      overwritten->for_each_run([&, start = number * kPageBytes](u32 offset, auto, u32 bytes) {
        heap.note_written(start + offset, bytes);
      });
    }
  }
}

void GlobalShadow::roll_back(Heap& heap) {
  Heap::View view(heap, true);
  for (const auto& [number, page] : pages_) {
    const std::unique_ptr<Overwritten> overwritten = std::move(page->overwritten);
    if (!overwritten) continue;
    overwritten->for_each_run(
        [&, start = number * kPageBytes](u32 offset, const std::byte* before, u32 bytes) {
          // A run may span two loans, and another thread may have freed its memory.
          for (u64 at = start + offset, end = at + bytes; at < end;) {
            const Region region = view.find(at, 1, cpu::Access::Write);
            if (!region.allows(at, 1, cpu::Access::Write)) return;
            const u64 count = std::min(end, region.address + region.bytes) - at;
            std::memcpy(host_pointer(at), std::exchange(before, before + count), count);
            at += count;
          }
        });
  }
}

GlobalShadow::Page& GlobalShadow::Visitor::page_at(u64 address) {
  const u64 number = address / kPageBytes;
  Recent& recent = recent_[number % recent_.size()];
  if (recent.page == nullptr || recent.number != number) {
    const std::scoped_lock lock(shadow_.mutex_);
    std::unique_ptr<Page>& page = shadow_.pages_[number];
    if (!page) page = std::make_unique<Page>();
    page->last_launch = shadow_.launch_.first_cluster;
    recent = {number, page.get()};
  }
  return *recent.page;
}

void GlobalShadow::Visitor::touch(const Access& access, std::vector<Conflict>& conflicts) {
  Visit visit(*this, access, conflicts);
  u32 left = access.lanes.mask;
  for (u32 first = 0; first < validator::kWarpLanes && visit.may_have_runs(); first += kRunLanes) {
    const u32 run = ((1U << kRunLanes) - 1) << first;
    // Lanes go in order, since the last of several stores to one place wins.
    if ((left & run) != run ? (left & run) != 0 : !visit.touch_run(first)) break;
    left &= ~run;
  }
  for (const u32 lane : validator::EachLane{left}) visit.touch_lane(lane);
}

bool GlobalShadow::Visitor::has_stored(u64 address, u64 bytes) {
  for (const u64 end = address + bytes; address < end;) {
    Page& page = page_at(address);
    const std::scoped_lock lock(page.lock);
    const auto offset = static_cast<u32>(address % kPageBytes);
    const auto count = static_cast<u32>(std::min<u64>(end - address, kPageBytes - offset));
    if (!page.overwritten || page.overwritten->next(offset, false) < offset + count) return false;
    address += count;
  }
  return true;
}

}  // namespace ptxgen::cpu
