#pragma once

#include <optional>
#include <vector>

#include "ordering/order.hpp"

namespace ptxgen::validator {

/// What one instruction of one warp does to a memory.
struct Access {
  enum class Kind : std::uint8_t { Read, Write, AtomicRead, AtomicWrite, AtomicUpdate };

  Kind kind = Kind::Read;
  Lanes lanes;
  const u32* offsets = nullptr;  ///< by lane; those of `lanes` are in bounds
  u32 bytes = 0;                 ///< for each lane
  Deed deed{};
  u32 site = 0;  ///< the caller's number for the instruction
  /// The lanes of a Write that store what is there already, or what a lower lane stores now.
  u32 unchanged = 0;
  /// A bulk copy's read, which sees ordinary writes only through a proxy fence.
  bool needs_proxy_fence = false;
};

constexpr bool writes(Access::Kind kind) {
  return kind != Access::Kind::Read && kind != Access::Kind::AtomicRead;
}
constexpr bool is_atomic(Access::Kind kind) { return kind >= Access::Kind::AtomicRead; }

/// An access and an earlier one that touch the same byte, with too little between them.
struct Conflict {
  enum class Lack : std::uint8_t { Barrier, Wait, ProxyFence };
  struct Party {
    u32 site = 0;
    u32 thread = 0;  ///< across the cluster; for asynchronous work, who issued it
    Access::Kind kind = Access::Kind::Read;
  };

  Lack lack = Lack::Barrier;
  Party earlier;
  Party later;
  u32 offset = 0;
};

/// Replaces each element with 2^shift copies of itself.
template <class T>
void stretch(std::vector<T>& elements, u32 shift) {
  elements.resize(elements.size() << shift);
  for (std::size_t i = elements.size(); i-- > 1;) elements[i] = elements[i >> shift];
}

/// Remembers who last touched each byte of one memory, and finds the accesses that race.
///
/// It keeps a byte's last write and each warp's last two other visits. What it has forgotten can
/// hide a race but never invent one.
class Shadow {
 public:
  struct Verdict {
    std::optional<Conflict> conflict;  ///< the first that was found
    u32 unwritten = 0;                 ///< the lanes that read a byte which nobody has written
  };

  explicit Shadow(std::size_t bytes) : pages_(ceil_div(bytes, kPageBytes)) {}

  Verdict touch(const Order& order, const Access& access);
  void clear();

 private:
  static constexpr u32 kPageBytes = 512;
  static constexpr u32 kWidestCell = 16;
  static constexpr u32 kVisitors = 64;

  struct Mark {
    Time time = 0;
    u32 lanes = 0;
    u32 site = 0;
    Agent first = 0;
    u16 warp = 0;
    Access::Kind kind = Access::Kind::Read;
    bool is_per_lane = true;

    Agent agent(u32 lane) const { return first + (is_per_lane ? lane : 0); }
  };
  /// Bytes that have so far been touched only together.
  struct Cell {
    Mark write;
    bool is_written = false;
    bool has_atomic_writes = false;
    u64 visitors = 0;  ///< which of the page's lists hold visits since the write
  };
  using Visits = std::array<Mark, 2>;  ///< the later first
  /// Cells are as wide as the narrowest access to their page.
  struct Page {
    u32 cell_shift = 0;
    std::vector<Cell> cells;
    std::vector<std::vector<Visits>> visits;  ///< by visitor, then by cell

    void refine(u32 cell_bytes);
    void admit(u32 visitor);
  };
  /// A read's lanes, in groups of one offset, which need only one look at each cell. Two groups may
  /// have the same offset.
  struct Grouping {
    u32 lanes = 0;
    u32 leaders = 0;           ///< the first lane of each group
    PerLane<u32> groups{};     ///< by leader
    PerLane<u32> distances{};  ///< from the first lane's offset
  };
  class Visit;

  u32 visitor_for(Agent agent);
  const Grouping& group_by_offset(const Access& access);

  std::vector<Page> pages_;
  std::vector<Agent> visitors_;
  /// The latest, since a loop reads in the same few patterns.
  std::array<Grouping, 2> groupings_;
  u32 groupings_made_ = 0;
};

}  // namespace ptxgen::validator
