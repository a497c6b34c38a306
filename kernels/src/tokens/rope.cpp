// A thread works out the angles of a few pairs of one token, and turns them in several heads.
#include <cmath>
#include <numbers>
#include <ptxgen/kernels/tokens.hpp>

#include "checks.hpp"
#include "indexing.hpp"

namespace ptxgen::kernels {
namespace {

constexpr std::string_view kName = "rope";
constexpr u32 kThreads = 128;
constexpr int kHeadsOfThread = 4;
constexpr f64 kTurn = 2 * std::numbers::pi;

/// From −π to π.
Val<f32> reduced_angle(const Val<f64>& position, const Val<f64>& frequency) {
  // The last place of this number is 1, so adding it rounds.
  constexpr f64 kRounder = 0x1.8p52;
  const Val<f64> turns = position * (frequency * (1 / kTurn));
  return cast<f32>((turns - (turns + kRounder - kRounder)) * kTurn);
}

int pairs_of_thread(const RopeSpec& spec) { return spec.aligned ? 4 : 1; }

}  // namespace

Val<f64> rope_frequency(f64 base, int width, Arg<u32> pair) {
  if (!(base > 0)) throw ArgumentError(fmt::format("rope: the base must be above 0, not {}", base));
  Vals<f64> products{constant<f64>(1.0)};
  for (int bit = 1; bit < width / 2; bit *= 2) {
    const f64 factor = std::pow(base, -2.0 * bit / width);
    products.push_back(products.back() * select((Val<u32>(pair) & bit) != 0, factor, 1.0));
  }
  return products.back();
}

Rotation::Rotation(Arg<f64> position, Arg<f64> frequency)
    : Rotation(reduced_angle(Val<f64>(position), Val<f64>(frequency))) {}

std::pair<Val<f32>, Val<f32>> Rotation::operator()(Arg<f32> first, Arg<f32> second) const {
  return {fma(cosine_, first, -(sine_ * second)), fma(cosine_, second, sine_ * first)};
}

Kernel rope(const RopeSpec& spec, Target target) {
  check_type(kName, spec.type);
  if (!is_fp8(spec.output)) check_type(kName, spec.output);
  check_index_type(kName, "positions", spec.positions);
  const int half = spec.width / 2;
  const int pairs = pairs_of_thread(spec);
  if (spec.width < 2 || spec.width % (2 * pairs) != 0)
    throw ShapeError(fmt::format("rope: a head must have a multiple of {} features, not {}",
                                 2 * pairs, spec.width));
  if (spec.frequencies && spec.frequencies != Type::F32 && spec.frequencies != Type::F64)
    throw ArgumentError(
        fmt::format("rope: frequencies must be f32 or f64, not {}", name_of(*spec.frequencies)));

  Builder k(kName, target, {kThreads});
  k.min_blocks_per_sm(1);
  k.describe(fmt::format(
      "y = x turned by its positions, on [token, head, {}]; strides count elements", spec.width));
  k.describe(fmt::format("Grid: x = ceil(tokens * ceil(heads / {}) * {} / {})", kHeadsOfThread,
                         half / pairs, kThreads));
  k.await_earlier_kernel();
  const Val<u32> tokens = k.scalar<u32>("tokens");
  const Val<u32> heads = k.scalar<u32>("heads");
  const auto declare = [&](const std::string& name, Type type, View::Access access) {
    const Global<std::byte> data = k.buffer(name, type);
    const Val<u64> token_stride = k.scalar<u64>(name + "_token_stride");
    return View(
        k, data,
        {{tokens, token_stride}, {heads, k.scalar<u64>(name + "_head_stride")}, {spec.width, 1}},
        access, spec.aligned ? 16 : 1);
  };
  const View x = declare("x", spec.type, View::Access::ReadInPlace);
  const View y = declare("y", spec.output, View::Access::Written);
  const View positions(k, "positions", spec.positions, {tokens});
  const std::optional<View> table =
      spec.frequencies ? std::optional(View(k, "frequencies", *spec.frequencies, {half}))
                       : std::nullopt;

  const Val<u32> thread = fma(k.block_x(), kThreads, k.thread_x());
  const Vals<u32> place =
      unravel(thread, {count_pieces(heads, kHeadsOfThread), constant<u32>(half / pairs)});
  const Val<u32>& token = place[0];
  const Val<u32> first_pair = place[2] * pairs;
  k.return_if(token >= tokens);

  // Two accesses hold the thread's pairs: one side each, or if interleaved, neighbours.
  const Val<u32> first_col = spec.interleaved ? first_pair * 2 : first_pair;
  const Vals<u32> cols{first_col, first_col + (spec.interleaved ? pairs : half)};
  const auto head_at = [&](std::size_t i) { return place[1] * kHeadsOfThread + i; };
  std::array<Vals<f32>, kHeadsOfThread> values;
  for (std::size_t i = 0; i < values.size(); ++i) {
    for (const Val<u32>& col : cols) {
      const Global<std::byte> from = x.at({token, head_at(i), col});
      for (const Val<f32>& value : load_floats(from, spec.type, pairs, head_at(i) < heads))
        values[i].push_back(value);
    }
  }

  const Val<f64> position = cast<f64>(load_index(positions.at({token}), spec.positions));
  std::vector<Rotation> rotations;
  for (int i = 0; i < pairs; ++i) {
    const Val<u32> pair = first_pair + i;
    rotations.emplace_back(position, !table ? rope_frequency(spec.base, spec.width, pair)
                                     : table->element() == Type::F64
                                         ? load(table->at({pair}).as<f64>())
                                         : cast<f64>(load(table->at({pair}).as<f32>())));
  }

  const std::size_t count = rotations.size();
  for (std::size_t i = 0; i < values.size(); ++i) {
    std::vector<std::optional<Val<f32>>> turned(2 * count);
    for (std::size_t pair = 0; pair < count; ++pair) {
      const std::size_t first = spec.interleaved ? 2 * pair : pair;
      const std::size_t second = first + (spec.interleaved ? 1 : count);
      const auto results = rotations[pair](values[i][first], values[i][second]);
      turned[first].emplace(results.first);
      turned[second].emplace(results.second);
    }
    for (std::size_t side = 0; side < 2; ++side) {
      Vals<f32> results;
      for (std::size_t j = 0; j < count; ++j) results.push_back(turned[side * count + j].value());
      const Global<std::byte> to = y.at({token, head_at(i), cols[side]});
      store_floats(to, spec.output, results, head_at(i) < heads);
    }
  }
  return k.finish([in_head = half / pairs](const Call& call) {
    const u32 threads = blocks_in(
        kName,
        {call.get<s64>("tokens"), ceil_div<s64>(call.get<s64>("heads"), kHeadsOfThread), in_head});
    return Dim3{ceil_div(threads, kThreads)};
  });
}

Arguments arguments(const RopeSpec& spec, const RopeCall& call) {
  Arguments all{call.tokens, call.heads};
  for (const RopeCall::Operand& operand : {call.x, call.y})
    all.insert(all.end(), {operand.data, operand.token_stride, operand.head_stride});
  all.emplace_back(call.positions);
  if (spec.frequencies) all.emplace_back(call.frequencies);
  return all;
}

}  // namespace ptxgen::kernels
