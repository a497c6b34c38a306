#include "linear/schedule.hpp"

#include <algorithm>

#include "checks.hpp"
#include "named_tilings.hpp"
#include "weights/layout.hpp"

namespace ptxgen::kernels {
namespace {

constexpr int kMostHeldBytes = 48 << 10;
constexpr int kMostHeldTokens = 16;
/// Enough to cover the memory's latency, and to be fetched while the kernel before ends.
constexpr int kMostBytesInFlight = 64 << 10;

// What one multiprocessor of an H100 does in a cycle, and the cycles that a tile takes to start
// and to end.
constexpr double kBytesFromMemory = 15;
constexpr double kBytesFromCache = 40;
constexpr double kDecodedWeights = 50;
constexpr double kOverhead = 1500;

double multiply_adds(const LinearSpec& spec, const LinearSchedule& schedule, Target target) {
  return schedule.wgmma ? 3000 : has_tensor_cores(spec.type, target) ? 1000 : 100;
}

bool needs_x_whole(const LinearSpec& spec) { return spec.prologue || spec.reorders; }

/// A pair's two sides must be in one tile, and a head that is measured must be there whole.
bool suits_heads(const LinearSpec::Heads& heads, int features) {
  return heads.width == 0 || features % heads.width == 0 ||
         (heads.width % features == 0 && !heads.are_measured);
}

std::vector<s64> features_of(const LinearCall& call) {
  std::vector<s64> features;
  features.reserve(call.parts.size());
  for (const LinearCall::Part& part : call.parts) features.push_back(part.features);
  return features;
}

/// One call, and the schedules that can take it.
struct Selection {
  const LinearCall& call;
  int processors;
  Target target;
  LinearSpec problem;

  std::vector<s64> features = features_of(call);
  std::vector<LinearSchedule> candidates = schedules_for(problem, target, processors);

  LinearSpec with(const LinearSchedule& schedule) const {
    LinearSpec spec = problem;
    spec.schedule = schedule;
    return spec;
  }

  /// Roughly; reasoned from the hardware's rates, and not measured.
  double cycles(const LinearSchedule& schedule, s64 tokens) const {
    const double depth = problem.depth;
    const double weights = schedule.features * depth;
    const double bytes = weights * slice_bytes(problem) / (kStripRows * slice_depth(problem));
    const double of_x =
        static_cast<double>(std::min<s64>(tokens, schedule.tokens)) * depth * size_of(problem.type);
    const double loads = (bytes + of_x) / kBytesFromCache;
    const int padded =
        has_tensor_cores(problem.type, target) ? std::max(schedule.tokens, 8) : schedule.tokens;
    const double math = weights * padded / multiply_adds(problem, schedule, target) +
                        (is_quantised(problem) ? weights / kDecodedWeights : 0);
    const double tile =
        std::max(loads, math) + std::min(loads, math) / 4 + kOverhead + 4 * schedule.tokens;
    const s64 waves = ceil_div<s64>(count_tiles(problem, schedule, tokens, features), processors);
    const double busiest = static_cast<double>(waves) * tile;
    const double memory = static_cast<double>(count_tiles(problem, schedule, 1, features)) * bytes /
                          kBytesFromMemory / processors;
    return std::max(busiest, memory) + std::min(busiest, memory) / 4;
  }

  LinearSchedule fastest(const std::vector<LinearSchedule>& schedules, s64 tokens) const {
    if (schedules.empty()) {
      throw ShapeError(
          fmt::format("linear: a block on {} cannot hold a row of {}; run linear_prologue() first",
                      target.name(), problem.depth));
    }
    return *std::min_element(schedules.begin(), schedules.end(), [&](const auto& a, const auto& b) {
      return cycles(a, tokens) < cycles(b, tokens);
    });
  }

  /// The width of a tile decides the order of each sum, so `batch_invariant` fixes it.
  std::vector<LinearSchedule> all() const {
    std::vector<LinearSchedule> schedules = candidates;
    if (!problem.batch_invariant) return schedules;
    std::erase_if(schedules, [](const LinearSchedule& each) { return each.wgmma; });
    const int width = fastest(schedules, kMostHeldTokens).features;
    std::erase_if(schedules, [&](const LinearSchedule& each) { return each.features != width; });
    return schedules;
  }
  std::vector<LinearSchedule> shortlist() const { return all(); }
  LinearSchedule best() const { return fastest(all(), std::max<s64>(call.tokens, 1)); }
};

bool has_pairs(const DeviceSpan& data, s64 steps, Type type) {
  return alignment_of(data.address, steps, type) >= 2 * size_of(type);
}

Selection select_for(LinearSpec spec, const LinearCall& call, int processors, Target target) {
  check_spec(spec);
  if (call.parts.size() != spec.parts.size())
    throw ArgumentError("linear: the call and the spec differ in their number of parts");
  check_range("linear", "tokens", call.tokens);
  spec.stores_pairs = has_pairs(call.residual.data, call.residual.stride.value_or(0),
                                spec.residual.value_or(Type::F32));
  for (std::size_t i = 0; i < spec.parts.size(); ++i) {
    const LinearCall::Part& part = call.parts[i];
    check_range("linear", "features", part.features);
    spec.stores_pairs &= has_pairs(part.out.data, part.features | part.out.stride.value_or(0),
                                   spec.parts[i].output) &&
                         has_pairs(part.bias, 0, spec.parts[i].bias.value_or(Type::F32));
  }
  return {call, std::max(processors, 1), target, std::move(spec)};
}

}  // namespace

int slice_bytes(const LinearSpec& spec) {
  int most = 0;
  for (const LinearSpec::Part& part : spec.parts) {
    most = std::max(most, part.format ? SliceLayout(*part.format).bytes()
                                      : kStripRows * slice_depth(spec) * size_of(spec.type));
  }
  return most;
}

WarpShapes::WarpShapes(const LinearSpec& spec, const LinearSchedule& schedule, Target target)
    : strips(schedule.features / (2 * kStripRows)),
      layers(kLinearWarps / strips),
      depth(layers * slice_depth(spec)),
      steps(ceil_div(spec.depth, depth)) {
  // With this padding, the two rows that a quarter of a warp reads lie in different banks.
  const int element = size_of(spec.type);
  const int padding = element == 2 ? 32 : 4;
  weights =
      is_quantised(spec)
          ? TileFormat{Type::U64, {strips, layers * slice_bytes(spec) / 8}, Layout::RowMajor, 0}
          : TileFormat{spec.type, {strips * kStripRows, depth}, Layout::RowMajor, padding};
  x = {spec.type, {schedule.tokens, depth}, Layout::RowMajor, padding};

  // Code for one target runs on later GPUs too, some of which have only this much.
  const auto on_target = static_cast<int>(target.shared_bytes_per_block());
  const int limit =
      std::min(on_target, static_cast<int>(Target{86}.shared_bytes_per_block())) - 1024;
  const int of_weights = 2 * round_up(weights.bytes(), 128);
  const s64 pitch = (round_up<s64>(spec.depth, slice_depth(spec)) + padding) * element;
  const s64 held = pitch * schedule.tokens;
  if (schedule.tokens <= kMostHeldTokens &&
      held <= std::min(kMostHeldBytes, limit - 2 * of_weights))
    held_pitch = static_cast<int>(pitch);
  const int stage = of_weights + (held_pitch ? 0 : round_up(x.bytes(), 128));
  const auto stages_in = [&](int bytes) {
    return (bytes - (held_pitch ? static_cast<int>(held) : 0)) / stage;
  };
  // Past three stages, it is better that a second block fits: this kernel's, or the next one's.
  stages = std::min({std::max(stages_in(on_target / 2 - 1024), 3), stages_in(limit), steps + 1,
                     1 + kMostBytesInFlight / of_weights});
}

std::vector<LinearSchedule> schedules_for(const LinearSpec& spec, Target target, int processors) {
  std::vector<LinearSchedule> schedules;
  const int most_tokens = has_tensor_cores(spec.type, target) ? 64 : 16;
  for (int features = 128; features >= 16; features /= 2) {
    for (int tokens = 1; tokens <= most_tokens && suits_heads(spec.heads, features); tokens *= 2) {
      const WarpShapes shapes(spec, {features, tokens}, target);
      if (shapes.stages >= 2 && (shapes.held_pitch || !needs_x_whole(spec)))
        schedules.push_back({features, tokens});
    }
  }
  const bool has_one_format =
      std::all_of(spec.parts.begin(), spec.parts.end(),
                  [&](const auto& part) { return part.format == spec.parts.front().format; });
  if (has_wgmma(spec.type, target) && has_one_format && !needs_x_whole(spec) &&
      suits_heads(spec.heads, 128)) {
    for (const int tokens : {32, 64, 128}) schedules.push_back({128, tokens, true, processors});
  }
  return schedules;
}

s64 count_tiles(const LinearSpec& spec, const LinearSchedule& schedule, s64 tokens,
                std::span<const s64> features) {
  s64 across = 0;
  for (const s64 count : features) across += ceil_div<s64>(count, features_of_tile(spec, schedule));
  return across * ceil_div<s64>(tokens, schedule.tokens);
}

bool fuses_prologue(const LinearSpec& spec, s64 tokens, Target target) {
  check_spec(spec);
  // The two kernels add up a row's squares in different orders.
  if (tokens > kMostHeldTokens || spec.batch_invariant) return false;
  const std::vector<LinearSchedule> schedules = schedules_for(spec, target, 1);
  return std::any_of(schedules.begin(), schedules.end(),
                     [&](const LinearSchedule& each) { return each.tokens >= tokens; });
}

LinearSpec fit(LinearSpec spec, const LinearCall& call, int processors, Target target) {
  return choose_named("linear", select_for(std::move(spec), call, processors, target));
}

std::vector<std::string> tilings(const LinearSpec& spec, const LinearCall& call, int processors,
                                 Target target) {
  return names_in(select_for(spec, call, processors, target));
}

std::string LinearSchedule::name() const {
  return fmt::format("{}-{}x{}", wgmma ? "wgmma" : "warps", tokens, features);
}

}  // namespace ptxgen::kernels
