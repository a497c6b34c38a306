#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <vector>

#include "cpu/code.hpp"

namespace ptxgen::cpu {
namespace jit {
class Liveness;
class Translation;
struct Occasion;
}  // namespace jit

/// Finds an entry's hot traces, translates them, and keeps the translations. Host threads share it.
class Translator {
 public:
  /// Of a trace. It bounds the time that a translation takes.
  static constexpr u32 kMostSteps = 1024;

  /// What a group remembers of one site, for one launch.
  struct Memo {
    /// Its settled guards hold for the group, and so are not checked again.
    const jit::Translation* latest = nullptr;
    u32 misses = 0;
  };
  /// Of all the process's translators.
  struct Totals {
    u64 translations;
    std::chrono::nanoseconds time;
  };
  /// While any exists, translations that have been replaced are kept.
  class Launch {
   public:
    explicit Launch(Translator* translator);
    ~Launch();
    Launch(const Launch&) = delete;
    Launch& operator=(const Launch&) = delete;

   private:
    Translator* translator_;
  };

  /// Null if the level has no backend, or the environment variable PTXGEN_TRANSLATE is `never`.
  static std::shared_ptr<Translator> make(const Code& code, const Simd& simd);
  static Totals totals();

  Translator(std::size_t steps, u32 patience);
  ~Translator();

  /// Takes lanes from step `pc` through a trace whose steps are before `stop`, if there is one for
  /// them, and moves `pc` on. It goes back round a loop only if the lanes need not yield or stop.
  bool run(Group& group, u32& pc, LaneMask lanes, u32 stop, bool may_take_turn);

 private:
  struct Site;

  Site* add_site(u32 pc);
  bool run_another(Site& site, Group& group, u32& pc, u32 stop, const jit::Occasion& occasion);
  /// A trace ends where a long one begins, so that a main loop is not translated once more.
  u32 next_long_trace(u32 pc) const;
  const jit::Translation* translate(Site& site, Group& group, u32 pc, u32 stop,
                                    const jit::Occasion& occasion);

  u32 patience_;
  std::vector<std::atomic<Site*>> sites_;  ///< by step
  std::atomic<u32> launches_ = 0;

  /// Nobody waits for it. They interpret instead, so a fork while it is held does no harm.
  std::mutex mutex_;
  std::vector<std::unique_ptr<Site>> owned_sites_;
  std::vector<std::unique_ptr<const jit::Translation>> replaced_;
  std::unique_ptr<jit::Liveness> liveness_;
};

}  // namespace ptxgen::cpu
