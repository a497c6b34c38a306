#include "cpu/inspect/global_shadow.hpp"

#include <cstring>
#include <thread>
#include <utility>

namespace ptxgen::cpu {
namespace {

using Kind = GlobalShadow::Kind;
using validator::Agent;
using validator::Time;

constexpr u32 kPageBytes = 4096;
constexpr u32 kWidestCell = 16;
constexpr u32 kCellsAhead = 8;

/// One access to a cell, in 16 bytes.
struct Mark {
  static constexpr u32 kThreadBits = 13;
  static constexpr u32 kFlagBits = 4;
  /// Several threads stored this same value, so a reader needs to follow none of them in
  /// particular.
  static constexpr u32 kAgreed = 8;

  Time time = 0;  ///< 0 for no access
  u32 cluster = 0;
  u32 who = 0;   ///< the agent, above the thread
  u32 what = 0;  ///< the site, above kAgreed and the kind

  explicit operator bool() const { return time != 0; }
  Agent agent() const { return who >> kThreadBits; }
  u32 thread() const { return who % (1U << kThreadBits); }
  u32 site() const { return what >> kFlagBits; }
  Kind kind() const { return static_cast<Kind>(what % kAgreed); }
};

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
/// most memory is only read or only written.
struct GlobalShadow::Page {
  SpinLock lock;
  u32 cell_shift = std::countr_zero(kWidestCell);
  std::vector<Mark> writes;
  std::array<std::vector<Mark>, 2> visits;

  Mark& in(std::vector<Mark>& list, u32 cell) const {
    if (list.empty()) list.resize(kPageBytes >> cell_shift);
    return list[cell];
  }

  void refine(u32 shift) {
    for (std::vector<Mark>* list : {&writes, &visits[0], &visits[1]})
      validator::stretch(*list, cell_shift - shift);
    cell_shift = shift;
  }
};

class GlobalShadow::Visitor::Visit {
 public:
  Visit(Visitor& visitor, const Access& access)
      : visitor_(visitor),
        access_(access),
        mark_{access.deed.time, visitor.cluster_, 0,
              access.site << Mark::kFlagBits | static_cast<u32>(access.kind)} {}

  void touch_lane(u32 lane) {
    lane_ = lane;
    thread_ = access_.lanes.thread(lane);
    mark_.who = access_.deed.agent(lane) << Mark::kThreadBits | thread_;
    std::byte* const first = access_.places[lane];
    const auto start = reinterpret_cast<u64>(first);
    const auto shift = static_cast<u32>(std::countr_zero(start | access_.bytes | kWidestCell));
    for (u32 done = 0; done < access_.bytes;) {
      Page& page = hold(start + done);
      if (shift < page.cell_shift) page.refine(shift);
      const auto cell = static_cast<u32>((start + done) % kPageBytes) >> page.cell_shift;
      const u32 bytes = 1U << page.cell_shift;
      place_ = first + done;
      if (access_.kind != Kind::Write) {
        visit(page, cell);
      } else if (access_.values == nullptr) {
        write(page, cell);
      } else {
        store(page, cell, access_.values + std::size_t{lane} * access_.bytes + done, bytes);
      }
      done += bytes;
    }
  }

  std::optional<Conflict> conflict;

 private:
  Page& hold(u64 address) {
    if (page_ == nullptr || address / kPageBytes != page_number_) {
      if (held_) held_.unlock();
      page_number_ = address / kPageBytes;
      page_ = &visitor_.page_at(address);
      held_ = std::unique_lock(page_->lock);
    }
    return *page_;
  }

  bool is_own(const Mark& mark) const { return mark.cluster == visitor_.cluster_; }

  bool precedes(const Mark& mark) const {
    const validator::Order& order = visitor_.order_;
    if (is_own(mark)) return order.precedes(mark.agent(), mark.time, thread_);
    const Time release =
        visitor_.shadow_.releases_.first_with(mark.cluster, mark.agent(), mark.time);
    return release != 0 && order.precedes(visitor_.outside_, release, thread_);
  }

  void check(const Mark& mark) {
    if (!mark || conflict || precedes(mark)) return;
    conflict = {{mark.site(), mark.thread(), mark.kind()},
                mark.cluster,
                is_own(mark) && visitor_.order_.lacks_wait(mark.agent(), mark.time, thread_),
                lane_,
                place_};
  }

  void write(Page& page, u32 cell) {
    Mark& last = page.in(page.writes, cell);
    check(last);
    last = mark_;
    for (std::vector<Mark>& list : page.visits) {
      if (!list.empty()) check(std::exchange(list[cell], {}));
    }
  }

  /// The value goes to memory now, under the page's lock, so that of two host threads that store
  /// the same value, the second is sure to find it there.
  void store(Page& page, u32 cell, const std::byte* value, u32 bytes) {
    Mark& last = page.in(page.writes, cell);
    if (last && std::memcmp(place_, value, bytes) == 0) {
      if (!precedes(last)) last.what |= Mark::kAgreed;
      return remember(page, cell);
    }
    write(page, cell);
    bytes == kWidestCell ? std::memcpy(place_, value, kWidestCell)
                         : std::memcpy(place_, value, bytes);
  }

  void visit(Page& page, u32 cell) {
    const Kind kind = access_.kind;
    if (!page.writes.empty() && (writes(kind) || (page.writes[cell].what & Mark::kAgreed) == 0))
      check(page.writes[cell]);
    for (const std::vector<Mark>& list : page.visits) {
      if (list.empty()) break;
      // A loop reads many rows by turns, which the processor does not foresee.
      __builtin_prefetch(&list[std::min<std::size_t>(cell + kCellsAhead, list.size() - 1)], 0, 2);
      const Kind other = list[cell].kind();
      if (is_atomic(kind) ? writes(kind) && !is_atomic(other) : is_atomic(other) && writes(other))
        check(list[cell]);
    }
    remember(page, cell);
  }

  /// The first visit stays until one comes that is sure to follow it. Among many clusters' reads,
  /// any two will do, and leaving those alone spares the host's threads each other's cache lines.
  void remember(Page& page, u32 cell) const {
    Mark& first = page.in(page.visits[0], cell);
    if (!first || (is_own(first) && first.kind() == access_.kind && precedes(first))) {
      first = mark_;
      return;
    }
    Mark& second = page.in(page.visits[1], cell);
    const auto is_foreign_read = [this](const Mark& mark) {
      return mark && mark.kind() == Kind::Read && !is_own(mark);
    };
    if (access_.kind != Kind::Read || !is_foreign_read(first) || !is_foreign_read(second))
      second = mark_;
  }

  Visitor& visitor_;
  const Access& access_;
  Mark mark_;
  u32 lane_ = 0;
  u32 thread_ = 0;
  std::byte* place_ = nullptr;
  u64 page_number_ = 0;
  Page* page_ = nullptr;
  std::unique_lock<SpinLock> held_;
};

GlobalShadow::GlobalShadow() = default;
GlobalShadow::~GlobalShadow() = default;

void GlobalShadow::Visitor::restart(u32 cluster, Agent outside) {
  cluster_ = cluster;
  outside_ = outside;
}

GlobalShadow::Page& GlobalShadow::Visitor::page_at(u64 address) {
  const u64 number = address / kPageBytes;
  Recent& recent = recent_[number % recent_.size()];
  if (recent.page == nullptr || recent.number != number) {
    const std::scoped_lock lock(shadow_.mutex_);
    std::unique_ptr<Page>& page = shadow_.pages_[number];
    if (!page) page = std::make_unique<Page>();
    recent = {number, page.get()};
  }
  return *recent.page;
}

std::optional<GlobalShadow::Conflict> GlobalShadow::Visitor::touch(const Access& access) {
  Visit visit(*this, access);
  for (const u32 lane : validator::EachLane{access.lanes.mask}) visit.touch_lane(lane);
  return visit.conflict;
}

}  // namespace ptxgen::cpu
