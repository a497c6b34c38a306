#include "cpu/translate/translator.hpp"

#include <fmt/format.h>

#include <cstdlib>

#include "cpu/group.hpp"
#include "cpu/translate/liveness.hpp"
#include "cpu/translate/translation.hpp"

namespace ptxgen::cpu {
namespace {

using jit::Boldness;
using jit::Translation;

/// Interpreting a trace this often costs about as much as translating it.
constexpr u32 kPatience = 48;
/// Each translation that is of no use doubles the patience, up to so many times.
constexpr u32 kMostDoublings = 12;
/// After so many in a row, a site's addresses are taken to follow no pattern.
constexpr u32 kVainTries = 3;
constexpr u32 kFewestSteps = 2;
constexpr u32 kLongTrace = 256;
constexpr std::size_t kMostVersions = 24;
constexpr std::size_t kMostReplaced = 256;
/// A group that misses often adds its misses so many at a time, as the count is shared.
constexpr u32 kMissesAtOnce = 16;

constexpr auto kRelaxed = std::memory_order_relaxed;

std::atomic<u64> translations_made = 0;
std::atomic<s64> nanoseconds_taken = 0;

}  // namespace

/// A step at which traces begin.
struct Translator::Site {
  explicit Site(std::size_t index) : number(index) {}
  ~Site() {
    for (const auto& version : versions) delete version.load();
    delete cautious.load();
  }
  Site(const Site&) = delete;
  Site& operator=(const Site&) = delete;

  /// That of the oldest version, unless the newest has served nobody.
  std::atomic<const Translation*>& next_place() {
    const Translation* version = versions[newest];
    if (version != nullptr && version->has_served) newest = (newest + 1) % versions.size();
    return versions[newest];
  }

  std::size_t number;
  std::array<std::atomic<const Translation*>, kMostVersions> versions{};
  /// For when none of those suits.
  std::atomic<const Translation*> cautious = nullptr;
  std::atomic<u32> vain_tries = 0;
  std::size_t newest = 0;  ///< of the versions
  bool has_tried = false;
  const Translation* last_try = nullptr;
  alignas(64) std::atomic<u32> misses = 0;
};

Translator::Launch::Launch(Translator* translator) : translator_(translator) {
  if (translator != nullptr) ++translator->launches_;
}

Translator::Launch::~Launch() {
  if (translator_ == nullptr) return;
  const std::unique_lock lock(translator_->mutex_, std::try_to_lock);
  if (--translator_->launches_ == 0 && lock) translator_->replaced_.clear();
}

std::shared_ptr<Translator> Translator::make(const Code& code, const Simd& simd) {
  const char* setting = std::getenv("PTXGEN_TRANSLATE");
  const std::string_view when = setting != nullptr && *setting != '\0' ? setting : "hot";
  if (when != "hot" && when != "always" && when != "never") {
    throw ArgumentError(
        fmt::format("PTXGEN_TRANSLATE is '{}', and may be hot, always or never", when));
  }
  if (!jit::kHasBackend || !simd.name.starts_with("avx") || when == "never") return nullptr;
  return std::make_shared<Translator>(code.steps.size(), when == "hot" ? kPatience : 1);
}

Translator::Totals Translator::totals() {
  return {translations_made, std::chrono::nanoseconds(nanoseconds_taken)};
}

Translator::Translator(std::size_t steps, u32 patience) : patience_(patience), sites_(steps) {}
Translator::~Translator() = default;

Translator::Site* Translator::add_site(u32 pc) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock && sites_[pc] == nullptr)
    sites_[pc] = owned_sites_.emplace_back(std::make_unique<Site>(owned_sites_.size())).get();
  return sites_[pc];
}

bool Translator::run(Group& group, u32& pc, LaneMask lanes, u32 stop, bool may_take_turn) {
  Site* site = sites_[pc].load(std::memory_order_acquire);
  if (site == nullptr && (site = add_site(pc)) == nullptr) return false;
  const jit::Occasion occasion{lanes, group.job().block_threads(), group.cluster().is_watched(),
                               group.job().launch.inspection.worst_error, may_take_turn};
  const Translation* latest = group.memo(site->number).latest;
  return (latest != nullptr && latest->suits(occasion, stop) && latest->run(group, pc)) ||
         run_another(*site, group, pc, stop, occasion);
}

bool Translator::run_another(Site& site, Group& group, u32& pc, u32 stop,
                             const jit::Occasion& occasion) {
  Memo& memo = group.memo(site.number);
  for (const auto& entry : site.versions) {
    const Translation* version = entry.load(std::memory_order_acquire);
    if (version == nullptr) break;
    if (version == memo.latest || !version->suits(occasion, stop) || !version->suits(group) ||
        !version->run(group, pc))
      continue;
    if (!version->has_served.load(kRelaxed)) version->has_served.store(true, kRelaxed);
    memo.latest = version;
    return true;
  }

  const u32 misses = ++memo.misses < kMissesAtOnce      ? 1
                     : memo.misses % kMissesAtOnce == 0 ? kMissesAtOnce
                                                        : 0;
  const u32 patience = patience_ << std::min(site.vain_tries.load(kRelaxed), kMostDoublings);
  const Translation* version = nullptr;
  if (misses != 0 && site.misses.fetch_add(misses, kRelaxed) + misses >= patience)
    version = translate(site, group, pc, stop, occasion);
  // A new translation is of this very group, and a cautious one has no guards.
  if (version == nullptr) version = site.cautious.load(std::memory_order_acquire);
  return version != nullptr && version->suits(occasion, stop) && version->run(group, pc);
}

u32 Translator::next_long_trace(u32 pc) const {
  const std::size_t end = std::min(sites_.size(), std::size_t{pc} + kMostSteps);
  for (u32 next = pc + 1; next < end; ++next) {
    const Site* site = sites_[next];
    const Translation* first = site != nullptr ? site->versions[0].load() : nullptr;
    if (first != nullptr && first->steps() >= kLongTrace) return next;
  }
  return ~u32{0};
}

const Translation* Translator::translate(Site& site, Group& group, u32 pc, u32 stop,
                                         const jit::Occasion& occasion) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || (site.has_tried && replaced_.size() >= kMostReplaced)) return nullptr;
  const auto start = std::chrono::steady_clock::now();
  site.misses = 0;
  if (!liveness_) liveness_ = std::make_unique<jit::Liveness>(group.code());

  const Translation* cautious = site.cautious;
  const Translation* last_try = std::exchange(site.last_try, nullptr);
  if (std::exchange(site.has_tried, true))
    site.vain_tries = last_try != nullptr && last_try->has_served ? 0 : site.vain_tries + 1;
  const bool is_cautious = site.vain_tries >= kVainTries && site.vain_tries % 2 == 1 &&
                           !occasion.is_watched &&
                           (cautious == nullptr || !cautious->suits(occasion, stop));
  jit::Trace trace(occasion.lanes);
  record(trace, group, *liveness_, pc, std::min(stop, next_long_trace(pc)),
         occasion.is_watched ? Boldness::Watched
         : is_cautious       ? Boldness::Cautious
                             : Boldness::Bold,
         occasion.may_take_turn);
  std::unique_ptr<const Translation> made;
  if (trace.steps_translated >= kFewestSteps) {
    settle(trace);
    made = Translation::of(trace, occasion);
  }
  nanoseconds_taken += std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
  if (!made) return nullptr;

  ++translations_made;
  replaced_.reserve(replaced_.size() + 1);
  std::atomic<const Translation*>& place = is_cautious ? site.cautious : site.next_place();
  if (const Translation* old = place.exchange(made.release())) replaced_.emplace_back(old);
  if (!is_cautious) site.last_try = place;
  return place;
}

}  // namespace ptxgen::cpu
