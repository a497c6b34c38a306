#pragma once

#include <bitset>
#include <vector>

#include "ordering/conflict.hpp"

namespace ptxgen::validator {

/// What one instruction of one warp does to a memory.
struct Access {
  Manner manner;
  Lanes lanes;
  const u32* offsets = nullptr;  ///< by lane; those of `lanes` are in bounds
  u32 bytes = 0;                 ///< for each lane
  Deed deed{};
  u32 site = 0;  ///< the caller's number for the instruction
  /// The lanes of a Write that store what is there already, or what a lower lane stores now.
  u32 unchanged = 0;
};

/// Remembers who has touched each byte of one shared memory, and finds the accesses that race.
///
/// It keeps a byte's last write, and each thread's last visit of each manner since.
class Shadow {
 public:
  /// Whether to find every conflict of an access, or only its first.
  enum class Finds : std::uint8_t { First, All };

  Shadow(std::size_t bytes, Finds finds) : finds_(finds), pages_(ceil_div(bytes, kPageBytes)) {}

  /// Adds to `conflicts`, and returns the lanes that read a byte which nobody has written. Those
  /// are conflicts too, if it finds all.
  u32 touch(const Order& order, const Access& access, std::vector<Conflict>& conflicts);
  void clear();

 private:
  static constexpr u32 kPageBytes = 512;
  static constexpr u32 kWidestCell = 16;
  static constexpr u32 kVisitors = 64;
  static constexpr u32 kWarps = 512;  ///< in a cluster

  struct Mark {
    Time time = 0;
    u32 lanes = 0;
    u32 site = 0;
    Agent first = 0;
    u16 warp = 0;
    Manner manner{};
    bool is_per_lane = true;

    Agent agent(u32 lane) const { return first + (is_per_lane ? lane : 0); }
  };
  /// Bytes that have so far been touched only together.
  struct Cell {
    Mark write;
    bool is_written = false;
    bool has_atomic_writes = false;
    bool has_older_visits = false;
    u64 visitors = 0;  ///< which of the page's lists hold visits since the write
  };
  using Visits = std::array<Mark, 2>;  ///< the later first
  /// Cells are as wide as the narrowest access to their page.
  struct Page {
    u32 cell_shift = 0;
    std::vector<Cell> cells;
    std::vector<Mark> earlier_writes;         ///< by cell, the one that its write replaced
    std::vector<std::vector<Visits>> visits;  ///< by visitor, then by cell
    /// By visitor, a mark that is over only if all its visits to the page are.
    std::vector<Mark> summaries;
    std::bitset<kWarps> settled_for;  ///< the warps whose every lane follows all of those
    /// Likewise, those before the last two, the later last. Few pages need any.
    std::vector<std::vector<std::vector<Mark>>> older;

    void refine(u32 cell_bytes);
    void admit(u32 visitor);
    void keep_older(u32 visitor, u32 index, const Mark& mark);
    void forget_older(u32 index);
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

  /// Whether a lane's later visit of the two stands for its earlier one.
  static bool is_alike(const Mark& a, const Mark& b) {
    return a.first == b.first && a.warp == b.warp && a.manner == b.manner;
  }
  u32 visitor_for(Agent agent);
  const Grouping& group_by_offset(const Access& access);

  Finds finds_;
  std::vector<Page> pages_;
  std::vector<Agent> visitors_;
  /// The latest, since a loop reads in the same few patterns.
  std::array<Grouping, 2> groupings_;
  u32 groupings_made_ = 0;
};

}  // namespace ptxgen::validator
