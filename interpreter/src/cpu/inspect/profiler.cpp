#include "cpu/inspect/profiler.hpp"

#include "report/locator.hpp"
#include "traffic.hpp"

namespace ptxgen::cpu {

using validator::EachLane;
using validator::kSectorBytes;

void Profiler::count(const Step& step, LaneMask lanes, LaneMask active) {
  Counters& counters = of(step);
  for (unsigned warp = 0; warp < kWarps; ++warp)
    counters.instructions += u64{lanes.warp(warp) != 0};
  counters.thread_instructions += active.count();
}

void Profiler::count_branch(const Step& step, LaneMask taken, LaneMask not_taken) {
  for (unsigned warp = 0; warp < kWarps; ++warp)
    of(step).divergent_branches += u64{taken.warp(warp) != 0 && not_taken.warp(warp) != 0};
}

void Profiler::count_jump(const Step& step, LaneMask lanes, const PerLane<u32>& targets) {
  for (unsigned warp = 0; warp < kWarps; ++warp) {
    const LaneMask own = lanes & LaneMask::of_warp(warp);
    bool diverges = false;
    for (const unsigned lane : own) diverges |= targets[lane] != targets[own.lowest()];
    of(step).divergent_branches += u64{diverges};
  }
}

void Profiler::count_access(const Touch& touch) {
  Counters& counters = of(touch.step);
  for (unsigned warp = 0; warp < kWarps; ++warp) {
    const u32 lanes = touch.lanes.warp(warp);
    if (lanes == 0) continue;
    std::byte* const* pointers = &touch.pointers[std::size_t{warp} * kWarpLanes];
    if (touch.block != nullptr) {
      validator::PerLane<u32> offsets;
      for (const u32 lane : EachLane{lanes}) offsets[lane] = touch.block->offset_of(pointers[lane]);
      const auto [passes, least] =
          validator::bank_passes(offsets.data(), lanes, std::min(touch.bytes, 16U));
      counters.shared_passes += passes;
      counters.bank_conflicts += passes - least;
    } else if (touch.bytes > kSectorBytes) {
      for (const u32 lane : EachLane{lanes})
        count_global_range(touch.step, pointers[lane], touch.bytes);
    } else {
      validator::PerLane<u64> addresses;
      for (const u32 lane : EachLane{lanes})
        addresses[lane] = reinterpret_cast<u64>(pointers[lane]);
      const auto [moved, used] = validator::sector_bytes(addresses.data(), lanes, touch.bytes);
      counters.global_bytes_moved += moved;
      counters.global_bytes_used += used;
    }
  }
}

void Profiler::count_global_range(const Step& step, const std::byte* place, u32 bytes) {
  of(step).global_bytes_moved +=
      round_up<u64>(reinterpret_cast<u64>(place) % kSectorBytes + bytes, kSectorBytes);
  of(step).global_bytes_used += bytes;
}

void Profiler::merge(const Profiler& other) {
  for (std::size_t i = 0; i < counters_.size(); ++i) counters_[i] += other.counters_[i];
}

KernelProfile Profiler::by_line(const Module& module) const {
  const validator::Locator locator(module.ir(), module.text(), module.name());
  std::map<int, KernelProfile::Line> lines;
  for (std::size_t i = 0; i < counters_.size(); ++i) {
    const Step& step = code_.steps[i];
    if (step.is_implicit || counters_[i].instructions == 0) continue;
    const ir::Origin& origin = step.instruction->origin;
    const auto [line, is_new] = lines.try_emplace(origin.line);
    if (is_new) line->second.location = locator.locate(origin);
    line->second.counters += counters_[i];
  }
  KernelProfile profile{module.name(), code_.entry->name, 1, {}};
  for (auto& [number, line] : lines) profile.lines.push_back(std::move(line));
  return profile;
}

}  // namespace ptxgen::cpu
