#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

#include "cpu/heap.hpp"
#include "ordering/conflict.hpp"

namespace ptxgen::cpu {

/// Remembers who has touched each byte of global memory, and finds the accesses that race. Host
/// threads share it, each through a Visitor.
///
/// It lasts for as long as launches may overlap, and numbers their clusters in one sequence. It
/// also keeps what the current launch has overwritten, so that the launch can be run again.
class GlobalShadow {
  struct Page;

 public:
  /// What one instruction of one warp does.
  struct Access {
    validator::Manner manner;
    validator::Lanes lanes;
    std::byte* const* places = nullptr;  ///< by lane
    u32 bytes = 0;
    validator::Deed deed;
    u32 site = 0;
    /// What each lane of a Write stores, `bytes` apart, if that is known.
    const std::byte* values = nullptr;
  };

  struct Launch {
    u32 first_cluster = 1;
    u32 first_running = 1;  ///< the clusters before this are complete
    /// If it has no fence and no release, nothing can order one of its clusters before another.
    bool can_release = true;
  };

  /// One cluster's way into the shadow.
  class Visitor {
   public:
    Visitor(GlobalShadow& shadow, const validator::Order& order) : shadow_(shadow), order_(order) {}

    /// Adds to `conflicts`.
    void touch(const Access& access, std::vector<validator::Conflict>& conflicts);
    /// Whether the current launch has written all of these bytes.
    bool has_stored(u64 address, u64 bytes);

   private:
    class Visit;
    struct Recent {
      u64 number = 0;
      Page* page = nullptr;
    };

    Page& page_at(u64 address);

    GlobalShadow& shadow_;
    const validator::Order& order_;
    std::array<Recent, 509> recent_{};
  };

  GlobalShadow();
  ~GlobalShadow();

  // No visitor may outlive a launch, which ends with one of the last two.

  void begin(const Launch& launch);
  /// Tells the heap which bytes the launch has written.
  void commit(Heap& heap);
  /// Puts back what the launch has overwritten. The marks stay.
  void roll_back(Heap& heap);

 private:
  Launch launch_;
  std::mutex mutex_;
  std::unordered_map<u64, std::unique_ptr<Page>> pages_;
};

}  // namespace ptxgen::cpu
