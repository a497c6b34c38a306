// The search for shortcuts, and the two simplest.
#include "cpu/group.hpp"
#include "cpu/shortcuts/shortcut.hpp"
#include "isa/exchanges.hpp"

namespace ptxgen::cpu {
namespace {

/// Keeps the search linear.
constexpr std::size_t kLongestRun = 256;

/// Vector kernels, one after another, with no dispatch between them.
class Arithmetic final : public Shortcut {
 public:
  static Match match(std::span<const Step> steps) {
    auto run = std::make_shared<Arithmetic>();
    std::size_t count = 0;
    for (; count < steps.size(); ++count) {
      const Step& step = steps[count];
      if (step.is_hoisted) continue;
      if (step.kernel == nullptr) break;
      Item& item = run->items_.emplace_back(Item{step.kernel, step.out[0].offset, {}});
      for (std::size_t i = 0; i < step.in.size(); ++i)
        item.in[i] = {step.in[i].offset, step.in[i].uniform ? 0 : ~u32{0}};
    }
    return count != 0 ? Match{run, count} : Match{};
  }

  bool take(Group& group) const override {
    std::byte* const file = group.registers();
    const std::size_t width = group.width();
    for (const auto& [kernel, out, in] : items_) {
      const Row sources[] = {in[0].row(file), in[1].row(file), in[2].row(file)};
      kernel(file + out, sources, width);
    }
    return true;
  }

 private:
  struct Source {
    u32 offset;
    u32 index_mask;

    Row row(const std::byte* file) const { return {file + offset, index_mask}; }
  };
  struct Item {
    LaneKernel kernel;
    u32 out;
    std::array<Source, 3> in;
  };

  std::vector<Item> items_;
};

/// A shuffle of whole warps by a constant, whose pattern is worked out once.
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

/// For each step, how many from it on can be in one run. A run that went through the head of a
/// loop would serve only the first turn.
std::vector<u32> room_for_runs(std::span<const Step> steps) {
  std::vector<bool> is_target(steps.size() + 1);
  for (const Step& step : steps) {
    if (step.flow == Step::Flow::Branch) is_target[step.number] = true;
  }
  std::vector<u32> room(steps.size() + 1);
  for (std::size_t i = steps.size(); i-- > 0;) {
    if (steps[i].guard || steps[i].touches_accumulators || steps[i].is_implicit) continue;
    room[i] = is_target[i + 1] ? 1 : std::min<u32>(room[i + 1] + 1, kLongestRun);
  }
  return room;
}

Match match_any(std::span<const Step> steps) {
  for (const auto matcher : {match_dot_product, match_tile_of_sums, match_outer_product,
                             Shuffle::match, Arithmetic::match}) {
    if (Match match = matcher(steps); match.shortcut) return match;
  }
  return {};
}

void attach(Step& step, const Match& match) {
  step.shortcut = match.shortcut;
  step.shortcut_steps = static_cast<u16>(match.steps);
}

/// The sanitizer must see each load, so it can take only what lies between them.
void attach_between_loads(std::span<Step> steps) {
  for (auto load = steps.begin(); load != steps.end();) {
    const auto first = std::find_if_not(load, steps.end(), is_plain_load);
    load = std::find_if(first, steps.end(), is_plain_load);
    if (first != steps.begin() && first != load) attach(*first, Arithmetic::match({first, load}));
  }
}

}  // namespace

bool is_plain_load(const Step& step) {
  const u64 offset = step.addresses[0].offset;
  return step.operation.op == isa::Op::Ld && !step.is_strong && !step.is_hoisted &&
         size_of(step.operation.type) == 4 && step.move != nullptr &&
         offset % (4 * step.out.size()) == 0 && offset < u64{1} << 30;
}

bool is_plain_fma(const Step& step) {
  return step.operation.op == isa::Op::Fma && step.operation.type == Type::F32 &&
         step.kernel != nullptr && !step.is_hoisted;
}

bool has_same_base(const Address& a, const Address& b) {
  return a.base.offset == b.base.offset && a.base.bits == b.base.bits && a.space == b.space &&
         a.reaches_cluster == b.reaches_cluster;
}

void add_shortcuts(Code& code, const Simd& simd) {
  // The scalar level is what the others are held to.
  if (simd.find_kernel == nullptr) return;
  const std::vector<u32> room = room_for_runs(code.steps);
  for (std::size_t i = 0; i < code.steps.size();) {
    const Match match = room[i] != 0 ? match_any({&code.steps[i], room[i]}) : Match{};
    attach(code.steps[i], match);
    attach_between_loads({&code.steps[i], match.steps});
    i += std::max<std::size_t>(match.steps, 1);
  }
}

}  // namespace ptxgen::cpu
