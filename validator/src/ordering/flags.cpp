#include "ordering/flags.hpp"

#include <utility>

namespace ptxgen::validator {

void ReleaseSequence::add(const Release& release) {
  // One release serves a whole warp's locations, so joining them is put off.
  constexpr std::size_t kMostApart = 8;
  if (!releases_.empty() && releases_.back() == release) return;
  releases_.push_back(release);
  if (releases_.size() <= kMostApart) return;
  const auto all = std::make_shared<Clock>();
  for (const Release& each : releases_) all->join(*each);
  releases_ = {all};
}

void ReleaseSequence::note_writer(u64 thread, AccessKind kind) {
  if (std::exchange(writer_, thread) != thread && kind != AccessKind::AtomicUpdate)
    releases_.clear();
}

void Flags::restart() {
  if (!of_cluster_.empty()) of_cluster_ = {};
  for (ReleaseSequences& sequences : of_blocks_) {
    if (!sequences.empty()) sequences = {};
  }
}

ReleaseSequences* Flags::sequences_at(Scope distance, u32 warp, bool is_global) {
  if (distance == Scope::Block) return &of_blocks_[order_.block_of(warp)];
  if (distance == Scope::Cluster) return of_blocks_.size() > 1 ? &of_cluster_ : nullptr;
  return is_global ? of_device_ : nullptr;
}

ReleaseSequence::Release Flags::release_of(const MemoryEffects& effects, Lanes lanes,
                                           Scope distance) {
  if (effects.scope < distance) return nullptr;
  scratch_.clear();
  order_.offer(effects, lanes, distance, scratch_);
  if (scratch_.seen.is_empty()) return nullptr;
  if (distance != Scope::Device) return std::make_shared<const Clock>(scratch_);
  const auto exported = std::make_shared<Clock>();
  exported->seen = scratch_.seen.exported_from(order_.cluster());
  scratch_.fenced.shared.clear();
  exported->fenced.for_each_part(scratch_.fenced, [&](Times& to, const Times& from) {
    to = from.exported_from(order_.cluster());
  });
  return exported;
}

void Flags::access(const MemoryEffects& effects, Lanes lanes, const u64* places, bool is_global) {
  // In this order, the lanes of one atomic find each other's releases.
  if (effects.signals) write(effects, lanes, places, is_global);
  if (effects.observes) read(effects, lanes, places, is_global);
}

void Flags::write(const MemoryEffects& effects, Lanes lanes, const u64* places, bool is_global) {
  for (const Scope distance : kScopes) {
    ReleaseSequences* sequences = sequences_at(distance, lanes.warp, is_global);
    if (sequences == nullptr) continue;
    const ReleaseSequence::Release release = release_of(effects, lanes, distance);
    if (release == nullptr && sequences->empty()) continue;
    for (const u32 lane : EachLane{lanes.mask}) {
      if (release == nullptr && !sequences->contains(places[lane])) continue;
      ReleaseSequence& sequence = (*sequences)[places[lane]];
      sequence.note_writer(u64{order_.cluster()} << 32 | lanes.thread(lane), effects.writing.kind);
      if (release != nullptr) sequence.add(release);
    }
  }
}

void Flags::read(const MemoryEffects& effects, Lanes lanes, const u64* places, bool is_global) {
  for (const Scope distance : kScopes) {
    const ReleaseSequences* sequences = sequences_at(distance, lanes.warp, is_global);
    if (sequences == nullptr || sequences->empty()) continue;
    PerLane<const ReleaseSequence*> found{};
    u32 finders = 0;
    for (const u32 lane : EachLane{lanes.mask}) {
      const auto sequence = sequences->find(places[lane]);
      if (sequence == sequences->end()) continue;
      found[lane] = &sequence->second;
      finders |= 1U << lane;
    }
    while (finders != 0) {
      const auto& releases = found[lowest_lane(finders)]->releases();
      u32 alike = 0;
      for (const u32 lane : EachLane{finders})
        alike |= u32{found[lane]->releases() == releases} << lane;
      finders &= ~alike;
      scratch_.clear();
      for (const ReleaseSequence::Release& release : releases) scratch_.join(*release);
      scratch_.seen.import_into(order_.cluster());
      scratch_.fenced.for_each_part(
          scratch_.fenced, [&](Times& own, const Times&) { own.import_into(order_.cluster()); });
      order_.observe(effects, {lanes.warp, alike}, distance, scratch_);
    }
  }
}

}  // namespace ptxgen::validator
