// A shuffle of whole warps by a constant, whose pattern is worked out once.
#include "cpu/group.hpp"
#include "cpu/shortcuts/shortcut.hpp"
#include "isa/exchanges.hpp"

namespace ptxgen::cpu {
namespace {

class Shuffle final : public Shortcut {
 public:
  static Match match(std::span<const Step> steps) {
    const Step& step = steps.front();
    if (step.operation.op != isa::Op::Shfl || !step.members || step.in[0].uniform) return {};
    const std::vector<ir::Operand>& operands = step.instruction->operands;
    for (const ir::Operand& operand : std::span(operands).subspan(2)) {
      if (operand.atom.kind != ir::Atom::Kind::Integer) return {};
    }
    if (static_cast<u32>(operands[4].atom.value) != ~u32{0}) return {};

    auto shuffle = std::make_shared<Shuffle>();
    shuffle->from_ = step.in[0];
    shuffle->to_ = step.out;
    for (u32 lane = 0; lane < kWarpLanes; ++lane) {
      const auto [source, is_in_range] = isa::shuffle_source(
          step.operation.variant, lane, operands[2].atom.value, operands[3].atom.value);
      shuffle->sources_[lane] = static_cast<u8>(source);
      shuffle->in_range_ |= LaneMask::of_each_warp(u32{is_in_range} << lane);
    }
    return {shuffle, 1};
  }

  bool take(Group& group) const override {
    if (!group.is_whole()) return false;
    const std::size_t width = group.width();
    PerLane<u32> offers;
    std::memcpy(offers.data(), group.words(from_), sizeof offers);
    u32* const results = group.words(to_[0]);
    for (std::size_t lane = 0; lane < kWarpLanes; ++lane) {
      const std::size_t source = sources_[lane];
      for (std::size_t first = 0; first < width; first += kWarpLanes)
        results[first + lane] = offers[first + source];
    }
    if (to_.size() > 1) group.set_predicate(to_[1], group.live(), in_range_);
    return true;
  }

 private:
  Slot from_;
  std::vector<Slot> to_;
  std::array<u8, kWarpLanes> sources_{};
  LaneMask in_range_;
};

}  // namespace

Match match_shuffle(std::span<const Step> steps) { return Shuffle::match(steps); }

}  // namespace ptxgen::cpu
