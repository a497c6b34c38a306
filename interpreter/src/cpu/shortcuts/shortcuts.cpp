// The search for shortcuts.
#include "cpu/shortcuts/shortcut.hpp"

namespace ptxgen::cpu {
namespace {

/// Keeps the search linear.
constexpr std::size_t kLongestRun = 256;

/// For each step, how many from it on can be in one run. A run that went through the head of a
/// loop would serve only the first turn.
std::vector<u32> room_for_runs(std::span<const Step> steps) {
  std::vector<bool> is_target(steps.size() + 1);
  for (const Step& step : steps) {
    if (step.flow == Step::Flow::Branch) is_target[step.number] = true;
  }
  std::vector<u32> room(steps.size() + 1);
  for (std::size_t i = steps.size(); i-- > 0;) {
    if (steps[i].guard || steps[i].is_implicit) continue;
    room[i] = is_target[i + 1] ? 1 : std::min<u32>(room[i + 1] + 1, kLongestRun);
  }
  return room;
}

Match match_any(std::span<const Step> steps) {
  for (const auto matcher : {match_dot_product, match_tile_of_sums, match_outer_product,
                             match_shuffle, match_arithmetic}) {
    if (Match match = matcher(steps); match.shortcut) return match;
  }
  return {};
}

void attach(std::span<Step> steps, const Match& match) {
  Step& step = steps[0];
  const std::span<const Step> run = steps.first(match.steps);
  step.shortcut_uses_mma_registers =
      std::any_of(run.begin(), run.end(), [](const Step& each) { return each.mma_use != 0; });
  step.shortcut = match.shortcut;
  step.shortcut_steps = static_cast<u16>(match.steps);
}

/// The sanitizer must see each load, so it can take only what lies between them.
void attach_between_loads(std::span<Step> steps) {
  for (auto load = steps.begin(); load != steps.end();) {
    const auto first = std::find_if_not(load, steps.end(), is_plain_load);
    load = std::find_if(first, steps.end(), is_plain_load);
    if (first != steps.begin() && first != load) attach({first, load}, match_any({first, load}));
  }
}

}  // namespace

bool is_plain_load(const Step& step) {
  const u64 offset = step.addresses[0].offset;
  return step.operation.op == isa::Op::Ld && !step.is_strong() && !step.is_hoisted &&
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
    attach(std::span(code.steps).subspan(i), match);
    attach_between_loads({&code.steps[i], match.steps});
    i += std::max<std::size_t>(match.steps, 1);
  }
}

}  // namespace ptxgen::cpu
