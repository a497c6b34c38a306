// How evenly the schedules that fit() chooses share out real models' work over an H100.
#include <algorithm>
#include <numeric>
#include <ptxgen/kernels/attention.hpp>
#include <ptxgen/kernels/gemm.hpp>

#include "testing/catch.hpp"

namespace ptxgen::test {
namespace {

using namespace kernels;

constexpr Target kHopper{90, Target::Reach::Exact};
constexpr s64 kProcessors = 132;
constexpr DeviceSpan kSomewhere{256};

/// All the steps of some tiles, over those that every processor would have if it were the busiest.
/// They are dealt back and forth, to blocks or to pairs of them.
double balance_of(const std::vector<s64>& steps, s64 blocks_in_cluster = 1) {
  const auto takers = static_cast<std::size_t>(kProcessors / blocks_in_cluster);
  std::vector<s64> taken(takers);
  for (std::size_t i = 0; i < steps.size(); ++i)
    taken[i / takers % 2 == 0 ? i % takers : takers - 1 - i % takers] += steps[i];
  return static_cast<double>(std::reduce(steps.begin(), steps.end())) /
         static_cast<double>(*std::max_element(taken.begin(), taken.end()) * std::ssize(taken));
}

/// The launch's blocks, and the parts that it cuts a tile into.
template <class Spec, class CallOfSpec>
std::pair<s64, s64> blocks_and_parts(const Kernel& kernel, const Spec& spec,
                                     const CallOfSpec& call) {
  const Arguments given = arguments(spec, call);
  const Launch launch = kernel.plan(given).launches.at(0);
  // That count follows the call's own arguments.
  return {launch.grid.volume(), spec.schedule.splits
                                    ? std::get<Number>(launch.arguments.at(given.size()).value).bits
                                    : 1};
}

/// Adds the steps that each part of some tiles has to do.
void add_parts(std::vector<s64>& all, s64 tiles, s64 steps, s64 parts) {
  const s64 each = ceil_div(steps, parts);
  for (s64 i = 0; i < tiles * parts; ++i)
    all.push_back(std::clamp<s64>(steps - i % parts * each, 0, each));
}

double balance_of(const GemmSpec& spec, const GemmCall& call) {
  const auto [blocks, parts] = blocks_and_parts(gemm(spec, kHopper), spec, call);
  std::vector<s64> steps;
  if (!spec.schedule.tma) {
    add_parts(steps, blocks / parts, ceil_div<s64>(call.k, 16), parts);
    return balance_of(steps);
  }
  const TmaTiling tiling = *spec.schedule.tma;
  const s64 rows = ceil_div<s64>(call.m, tiling.rows);
  const s64 tiles =
      ceil_div<s64>(rows, tiling.blocks) * ceil_div<s64>(call.n, tiling.cols) * call.batch;
  const s64 in_last_wave = tiles % (kProcessors / tiling.blocks);
  add_parts(steps, tiles - in_last_wave, ceil_div<s64>(call.k, 64), 1);
  add_parts(steps, in_last_wave, ceil_div<s64>(call.k, 64), parts);
  // With an odd number of rows of tiles, the last pairs are half idle.
  return balance_of(steps, tiling.blocks) * static_cast<double>(rows) /
         static_cast<double>(round_up<s64>(rows, tiling.blocks));
}

double balance_of(const AttentionSpec& spec, const AttentionCall& call) {
  const auto [blocks, parts] = blocks_and_parts(attention(spec, kHopper), spec, call);
  std::vector<s64> steps;
  if (!spec.schedule.tma) {
    add_parts(steps, blocks / parts, ceil_div<s64>(call.keys, spec.head_dim <= 64 ? 128 : 64),
              parts);
    return balance_of(steps);
  }
  // Bands of heads whose keys and values fill 32 MiB, the last with its longest tiles first.
  const TmaAttentionTiling tiling = *spec.schedule.tma;
  const s64 rows = s64{tiling.rows} * tiling.blocks;
  const s64 slots = ceil_div(call.queries, rows);
  const s64 heads = call.batch * call.heads;
  const s64 band = std::max<s64>((8 << 20) / (spec.head_dim * call.keys), 1) * spec.group;
  for (s64 first = 0; first < heads; first += band) {
    const bool descends = (ceil_div(heads, band) - first / band) % 2 == 1;
    for (s64 i = 0; i < slots; ++i) {
      const s64 end = (descends ? slots - i : i + 1) * rows;
      steps.insert(steps.end(), static_cast<std::size_t>(std::min(band, heads - first)),
                   ceil_div<s64>(spec.causal ? std::min(end, call.keys) : call.keys, tiling.keys));
    }
  }
  return balance_of(steps, tiling.blocks);
}

template <class Spec, class CallOfSpec>
void check_balance(const Spec& loose, const CallOfSpec& call, double least) {
  const Spec spec = fit(loose, call, kProcessors, kHopper);
  CAPTURE(tiling_of(spec));
  CHECK(balance_of(spec, call) >= least);
}

TEST_CASE("a GEMM of over 8 MB keeps 85% of the processors' time busy", "[gemm][hopper]") {
  const auto check = [](Type type, std::string_view layout, s64 m, s64 n, s64 k, s64 batch = 1) {
    if ((m * k + n * k + m * n) * batch * size_of(type) <= 8'000'000) return;
    CAPTURE(m, n, k, batch);
    check_balance(GemmSpec{type, {}, layout[0] == 't', layout[1] == 't'},
                  GemmCall{{kSomewhere}, {kSomewhere}, {kSomewhere}, {}, m, n, k, batch},
                  m == 777 ? 0.84 : 0.85);  // whose 7×16 tiles take one wave
  };
  using Sizes = std::array<s64, 3>;
  for (const auto& [n, k] : {std::pair(6144, 4096),
                             {28672, 4096},
                             {4096, 14336},
                             {3072, 2048},
                             {2048, 8192},
                             {2304, 768}}) {
    for (const s64 m : {1, 4, 8, 32, 64, 256, 512, 2048}) check(Type::BF16, "nt", m, n, k);
  }
  for (const auto& [m, n, k] : {Sizes{1, 128256, 2048},
                                {32, 128256, 4096},
                                {1024, 50257, 768},
                                {8192, 768, 3072},
                                {3000, 5000, 2000},
                                {777, 3584, 18944},
                                {4097, 4097, 4097},
                                {4096, 4096, 4096}})
    check(Type::BF16, "nt", m, n, k);
  for (const auto& [m, n, k] : {Sizes{768, 768, 32768}, {4096, 4096, 8192}, {2048, 512, 16384}})
    check(Type::BF16, "tn", m, n, k);
  for (const s64 side : {1536, 3072, 5120}) check(Type::BF16, "nn", side, side, side);
  check(Type::BF16, "nn", 1, 4096, 4096);
  check(Type::BF16, "nt", 512, 512, 64, 64);
  check(Type::BF16, "nn", 512, 4096, 1024, 8);
  check(Type::F32, "nn", 1024, 1024, 1024);
  check(Type::F32, "nt", 4096, 4096, 4096);
  check(Type::F32, "nt", 1, 4096, 4096);
}

TEST_CASE("so does attention", "[attention][hopper]") {
  const auto check = [](s64 batch, s64 heads, s64 kv_heads, s64 queries, s64 keys, int width,
                        bool is_causal) {
    CAPTURE(batch, heads, queries, keys, width);
    check_balance(AttentionSpec{Type::BF16, width, is_causal},
                  AttentionCall{{kSomewhere},
                                {kSomewhere},
                                {kSomewhere},
                                {kSomewhere},
                                batch,
                                heads,
                                kv_heads,
                                queries,
                                keys},
                  batch == 1 && keys == 512 ? 0.6 : 0.85);  // whose 128 tiles differ in length
  };
  for (const s64 length : {512, 2048, 8192}) check(1, 32, 8, length, length, 128, true);
  check(1, 32, 8, 2048, 2048, 64, true);
  check(16, 12, 12, 1024, 1024, 64, true);
  check(64, 12, 12, 197, 197, 64, false);
  check(32, 16, 16, 512, 512, 64, false);
  check(2, 24, 24, 4608, 4608, 128, false);
  check(2, 8, 8, 4096, 77, 40, false);
  for (const int width : {32, 80, 96, 192}) check(4, 32, 32, 2048, 2048, width, true);
  for (const auto& [batch, keys] : {std::pair(1, 8192), {8, 2048}, {64, 1024}, {4, 65536}})
    check(batch, 32, 8, 1, keys, 128, false);
}

}  // namespace
}  // namespace ptxgen::test
