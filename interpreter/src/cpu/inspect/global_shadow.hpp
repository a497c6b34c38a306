#pragma once

#include <memory>

#include "cpu/inspect/releases.hpp"
#include "ordering/shadow.hpp"

namespace ptxgen::cpu {

/// Remembers who last touched each byte of global memory in a launch, and finds the accesses that
/// race. Host threads share it, each through a Visitor.
///
/// It keeps a byte's last write and two other visits. What it has forgotten can hide a race but
/// never invent one.
class GlobalShadow {
  struct Page;

 public:
  using Kind = validator::Access::Kind;

  /// What one instruction of one warp does.
  struct Access {
    Kind kind = Kind::Read;
    validator::Lanes lanes;
    std::byte* const* places = nullptr;  ///< by lane
    u32 bytes = 0;
    validator::Deed deed;
    u32 site = 0;
    /// What each lane of a Write stores, `bytes` apart, if that is known.
    const std::byte* values = nullptr;
  };

  struct Conflict {
    validator::Conflict::Party earlier;
    u32 earlier_cluster = 0;
    bool lacks_wait = false;
    u32 lane = 0;
    const std::byte* place = nullptr;
  };

  /// One cluster's way into the shadow.
  class Visitor {
   public:
    Visitor(GlobalShadow& shadow, const validator::Order& order) : shadow_(shadow), order_(order) {}

    /// A thread knows the other clusters' releases up to its clock's time for the agent `outside`.
    void restart(u32 cluster, validator::Agent outside);
    std::optional<Conflict> touch(const Access& access);

   private:
    class Visit;
    struct Recent {
      u64 number = 0;
      Page* page = nullptr;
    };

    Page& page_at(u64 address);

    GlobalShadow& shadow_;
    const validator::Order& order_;
    u32 cluster_ = 0;
    validator::Agent outside_ = 0;
    std::array<Recent, 509> recent_{};
  };

  GlobalShadow();
  ~GlobalShadow();

  Releases& releases() { return releases_; }

 private:
  Releases releases_;
  std::mutex mutex_;
  std::unordered_map<u64, std::unique_ptr<Page>> pages_;
};

}  // namespace ptxgen::cpu
