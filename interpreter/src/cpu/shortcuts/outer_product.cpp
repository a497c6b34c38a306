// A run of independent `mma.m16n8k16` that share fragments, as the tile of any fast kernel does.
// Each fragment is widened once, and the sums go through the kernel that `wgmma` uses.
#include <set>

#include "cpu/group.hpp"
#include "cpu/shortcuts/shortcut.hpp"
#include "cpu/steps/fragments.hpp"

namespace ptxgen::cpu {
namespace {

constexpr std::size_t kDepth = 16;
constexpr std::size_t kMostFragmentsOfB = 32;
constexpr std::size_t kFloatsInB = 8 * kDepth;
/// With fewer products for each fragment of A, widening it costs more than it saves.
constexpr std::size_t kLeastReuse = 2;

template <std::size_t Count>
std::array<u32, Count> offsets_of(std::span<const Slot> slots) {
  std::array<u32, Count> offsets{};
  for (std::size_t i = 0; i < Count; ++i) offsets[i] = slots[i].offset;
  return offsets;
}

class OuterProduct final : public Shortcut {
 public:
  explicit OuterProduct(Type element) : element_(element) {}

  /// False if there is no room.
  bool add(const Step& mma) {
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
    return true;
  }

  std::size_t fragments_of_a() const { return bands_.size(); }

  bool take(Group& group) const override {
    if (!group.is_whole()) return false;
    const Simd& simd = group.simd();
    alignas(64) std::array<f32, kMostFragmentsOfB * kFloatsInB> b;
    alignas(64) std::array<f32, kDepth * kWarpLanes> a;
    for (std::size_t first = 0; first < group.width(); first += kWarpLanes) {
      std::byte* const registers = group.registers() + sizeof(u32) * first;
      const auto words = [&](u32 offset) { return reinterpret_cast<u32*>(registers + offset); };
      for (std::size_t i = 0; i < 2 * b_.size(); ++i)
        simd.widen_half_of_b(element_, words(b_[i / 2][i % 2]), &b[i * kFloatsInB / 2]);
      for (const Band& band : bands_) {
        for (std::size_t lower = 0; lower < 2; ++lower) {
          for (std::size_t half = 0; half < 2; ++half) {
            simd.spread_half_of_a(element_, words(band.a[2 * half + lower]),
                                  &a[half * a.size() / 2], /*by_part=*/true);
          }
          simd.multiply_panel({a.data(), b.data(), 8, kDepth, registers, band.columns[lower]});
        }
      }
    }
    return true;
  }

 private:
  /// The products that share a fragment of A.
  struct Band {
    std::array<u32, 4> a;
    std::array<std::vector<Panel::Column>, 2> columns;  ///< of its upper and its lower rows
  };

  Type element_;
  std::vector<std::array<u32, 2>> b_;
  std::vector<Band> bands_;
};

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

Match match_outer_product(std::span<const Step> steps) {
  const Type element = steps.front().operation.source;
  const auto is_alike = [&](const Step& step) {
    return is_tile_product(step) && step.operation.source == element && step.in.size() == 10;
  };
  if (!is_alike(steps.front()) || size_of(element) != 2) return {};

  auto product = std::make_shared<OuterProduct>(element);
  Independence independence;
  std::size_t count = 0;
  while (count < steps.size() && is_alike(steps[count]) && independence.admits(steps[count]) &&
         product->add(steps[count]))
    ++count;
  return count != 0 && count >= kLeastReuse * product->fragments_of_a() ? Match{product, count}
                                                                        : Match{};
}

}  // namespace ptxgen::cpu
