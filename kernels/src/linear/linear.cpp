// The host's side of a linear kernel: its checks, its grid and its arguments.
#include <algorithm>

#include "checks.hpp"
#include "linear/inputs.hpp"
#include "linear/schedule.hpp"

namespace ptxgen::kernels {
namespace {

constexpr std::string_view kName = "linear";

void check_heads(const LinearSpec& spec) {
  const int width = spec.heads.width;
  const bool has_pairs = std::any_of(spec.parts.begin(), spec.parts.end(),
                                     [](const LinearSpec::Part& part) { return bool(part.pairs); });
  if (!has_pairs && width == 0) return;
  if (spec.gated) throw ArgumentError("linear: a gated product has no heads");
  if (width < 4 || (width % 16 != 0 && 16 % width != 0))
    throw ShapeError(
        fmt::format("linear: a head has 4, 8 or a multiple of 16 features, not {}", width));
  if (spec.heads.are_measured && 128 % width != 0)
    throw ShapeError(fmt::format(
        "linear: a head with a norm has a power of two up to 128 features, not {}", width));
}

void describe(Builder& k, const LinearSpec& spec) {
  std::string formats;
  for (const LinearSpec::Part& part : spec.parts)
    formats.append(formats.empty() ? "" : ", ")
        .append(part.format ? part.format->name : name_of(spec.type));
  k.describe(fmt::format("out = {}(x * w'{}){}{}, for rows of {}, summed in f32",
                         spec.activation == Activation::None ? "" : name_of(spec.activation),
                         spec.parts.front().bias ? " + bias" : "", spec.gated ? " * (x * up')" : "",
                         spec.residual ? " + residual" : "", spec.depth));
  k.describe(fmt::format("Weights: {}{}", formats,
                         is_quantised(spec) ? ", as pack_weights() lays them out" : ""));
  k.describe(fmt::format("Tiles: {}; strides count elements", tiling_of(spec)));
  k.describe(spec.schedule.wgmma
                 ? "Grid: x = any number, at best one block for each multiprocessor"
                 : fmt::format("Grid: x = ceil(tokens / {}) * the sum of each ceil(features / {})",
                               spec.schedule.tokens, features_of_tile(spec, spec.schedule)));
}

Dim3 plan_grid(const LinearSpec& spec, const Call& call) {
  std::vector<s64> features;
  for (std::size_t i = 0; i < spec.parts.size(); ++i) {
    const auto count =
        call.get<s64>(spec.parts.size() == 1 ? "features" : fmt::format("features{}", i));
    if (spec.heads.width != 0 && count % spec.heads.width != 0)
      throw ShapeError(
          fmt::format("linear: {} features are not whole heads of {}", count, spec.heads.width));
    features.push_back(count);
  }
  const u32 tiles =
      blocks_in(kName, {count_tiles(spec, spec.schedule, call.get<s64>("tokens"), features)});
  return spec.schedule.wgmma ? TileScheduler::grid(tiles, spec.schedule.processors) : Dim3{tiles};
}

}  // namespace

void check_spec(const LinearSpec& spec) {
  check_type(kName, spec.type);
  check_type(kName, spec.residual.value_or(Type::F32));
  check_range(kName, "the depth", spec.depth, 1, kMaxSize / 8);
  check_range(kName, "the number of parts", std::ssize(spec.parts), 1,
              spec.residual ? 1 : LinearSpec::kMostParts);
  if (spec.depth * size_of(spec.type) % 16 != 0)
    throw ShapeError(fmt::format("linear: rows of {} {} are not a multiple of 16 bytes", spec.depth,
                                 name_of(spec.type)));
  for (const LinearSpec::Part& part : spec.parts) {
    if (!is_fp8(part.output)) check_type(kName, part.output);
    check_type(kName, part.bias.value_or(Type::F32));
    if (part.format.has_value() != is_quantised(spec))
      throw ArgumentError("linear: the parts must be all plain or all quantised");
    if (part.format) strip_words(*part.format, spec.depth);
  }
  check_heads(spec);
}

Kernel linear(const LinearSpec& spec, Target target) {
  check_spec(spec);
  const LinearSchedule& schedule = spec.schedule;
  const std::vector<LinearSchedule> all = schedules_for(spec, target, schedule.processors);
  if (std::find(all.begin(), all.end(), schedule) == all.end()) {
    throw ArgumentError(
        fmt::format("linear: {} has no {} kernel for this spec; complete it with fit()",
                    target.name(), tiling_of(spec)));
  }
  Builder k(kName, target, schedule.wgmma ? Roles::block(2) : Dim3{kLinearThreads});
  describe(k, spec);
  (schedule.wgmma ? multiply_by_warpgroups : multiply_by_warps)(k, LinearInputs{k, spec});
  return k.finish([spec](const Call& call) { return plan_grid(spec, call); });
}

Arguments arguments(const LinearSpec& spec, const LinearCall& call) {
  if (call.parts.size() != spec.parts.size())
    throw ArgumentError("linear: the call and the spec differ in their number of parts");
  Arguments all{call.tokens};
  const auto add_rows = [&](const RowOperand& rows, s64 dense) {
    all.insert(all.end(), {rows.data, rows.stride.value_or(dense)});
  };
  add_rows(call.x, spec.depth);
  if (spec.reorders) all.emplace_back(call.order);
  for (std::size_t i = 0; i < spec.parts.size(); ++i) {
    const LinearSpec::Part& kind = spec.parts[i];
    const LinearCall::Part& part = call.parts[i];
    const s64 line = kind.format ? strip_words(*kind.format, spec.depth) : spec.depth;
    all.emplace_back(part.features);
    add_rows(part.weights, line);
    if (spec.gated) add_rows(part.up, line);
    if (kind.bias) all.emplace_back(part.bias);
    if (kind.place) all.emplace_back(part.out_rows);
    add_rows(part.out, part.features);
  }
  if (spec.residual) add_rows(call.residual, call.parts.front().features);
  HookViews::append(all, spec.inputs, call.inputs);
  return all;
}

}  // namespace ptxgen::kernels
