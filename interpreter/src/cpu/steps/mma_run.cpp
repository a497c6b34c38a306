#include "cpu/steps/mma_run.hpp"

#include <set>

#include "cpu/group.hpp"
#include "cpu/steps/fragments.hpp"

namespace ptxgen::cpu {
namespace {

constexpr std::size_t kDepth = 16;
constexpr std::size_t kMostFragmentsOfB = 32;
constexpr std::size_t kFloatsInB = 8 * kDepth;
/// With fewer products for each fragment of A, widening it costs more than it saves.
constexpr std::size_t kLeastReuse = 2;
/// Keeps the search linear.
constexpr u32 kLongestRun = 256;

template <std::size_t Count>
std::array<u32, Count> offsets_of(std::span<const Slot> slots) {
  std::array<u32, Count> offsets{};
  for (std::size_t i = 0; i < Count; ++i) offsets[i] = slots[i].offset;
  return offsets;
}

/// Tells whether steps may be done in any order, and a step's own results too.
class Independence {
 public:
  bool admits(const Step& mma) {
    const std::span<const Slot> sources = mma.in;
    for (std::size_t i = 0; i < sources.size(); ++i) {
      if (written_.contains(sources[i].offset)) return false;
      const bool is_updated = i >= 6 && sources[i].offset == mma.out[i - 6].offset;
      if (!is_updated) read_.insert(sources[i].offset);
    }
    return std::all_of(mma.out.begin(), mma.out.end(), [&](Slot result) {
      return !read_.contains(result.offset) && written_.insert(result.offset).second;
    });
  }

 private:
  std::set<u32> read_;
  std::set<u32> written_;
};

}  // namespace

bool MmaRun::add(const Step& mma) {
  const std::span<const Slot> sources = mma.in;
  const auto b = offsets_of<2>(sources.subspan(4));
  const auto b_index = static_cast<std::size_t>(std::find(b_.begin(), b_.end(), b) - b_.begin());
  if (b_index == kMostFragmentsOfB) return false;
  if (b_index == b_.size()) b_.push_back(b);

  const auto a = offsets_of<4>(sources);
  auto band =
      std::find_if(bands_.begin(), bands_.end(), [&](const Band& each) { return each.a == a; });
  if (band == bands_.end()) band = bands_.insert(band, {a, {}});
  for (std::size_t i = 0; i < 4; ++i) {
    band->columns[i / 2].push_back({static_cast<u32>(b_index * kFloatsInB + i % 2 * 4),
                                    sources[6 + i].offset, mma.out[i].offset});
  }
  ++steps_;
  return true;
}

bool MmaRun::take(Group& group, LaneMask lanes) const {
  if (!lanes.has_whole_warps()) return false;
  const Simd& simd = group.simd();
  alignas(64) std::array<f32, kMostFragmentsOfB * kFloatsInB> b;
  alignas(64) std::array<f32, kDepth * kWarpLanes> a;
  for (std::size_t first = 0; first < group.width(); first += kWarpLanes) {
    if (!lanes.has(static_cast<unsigned>(first))) continue;
    std::byte* const registers = group.registers() + sizeof(u32) * first;
    const auto words = [&](u32 offset) { return reinterpret_cast<u32*>(registers + offset); };
    for (std::size_t i = 0; i < 2 * b_.size(); ++i)
      simd.widen_half_of_b(element_, words(b_[i / 2][i % 2]), &b[i * kFloatsInB / 2]);
    for (const Band& band : bands_) {
      for (std::size_t lower = 0; lower < 2; ++lower) {
        for (std::size_t half = 0; half < 2; ++half) {
          simd.spread_half_of_a(element_, words(band.a[2 * half + lower]), &a[half * a.size() / 2],
                                /*by_part=*/true);
        }
        simd.multiply_panel({a.data(), b.data(), 8, kDepth, registers, band.columns[lower]});
      }
    }
  }
  return true;
}

void MmaRun::find_all(std::span<Step> steps) {
  std::vector<bool> is_target(steps.size() + 1);
  for (const Step& step : steps) {
    if (step.flow == Step::Flow::Branch) is_target[step.number] = true;
  }
  for (std::size_t first = 0; first < steps.size(); ++first) {
    const Type element = steps[first].operation.source;
    const auto is_alike = [&](const Step& step) {
      return is_tile_product(step) && !step.guard && step.mma_use == 0 &&
             step.operation.source == element && size_of(element) == 2 && step.in.size() == 10;
    };
    if (!is_alike(steps[first])) continue;
    auto run = std::make_shared<MmaRun>(element);
    Independence independence;
    for (std::size_t i = first; i < steps.size() && run->steps_ < kLongestRun; ++i) {
      if ((i != first && is_target[i]) || !is_alike(steps[i]) || !independence.admits(steps[i]) ||
          !run->add(steps[i]))
        break;
    }
    if (run->steps_ < kLeastReuse * std::max<std::size_t>(run->bands_.size(), 1)) continue;
    steps[first].mma_run = run;
    first += run->steps_ - 1;
  }
}

}  // namespace ptxgen::cpu
