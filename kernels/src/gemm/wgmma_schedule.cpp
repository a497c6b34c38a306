#include "gemm/wgmma_schedule.hpp"

#include <algorithm>

#include "checks.hpp"
#include "gemm/tiling.hpp"

namespace ptxgen::kernels {
namespace {

constexpr WgmmaTiling kUsual[] = {{128, 256, false, 2}, {128, 256, false, 1}, {128, 192, false, 2},
                                  {128, 128, true, 2},  {128, 128, true, 1},  {128, 128, false, 1},
                                  {64, 128, true, 1},   {64, 64, true, 1},    {64, 32, true, 1}};

// What one multiprocessor of an H100 does in a cycle, and how many cycles some things take.
constexpr double kMultiplyAdds = 2048;
constexpr double kBytesFromMemory = 15;
constexpr double kBytesOfParts = 48;
constexpr double kRoundTrip = 600;
constexpr double kMemset = 3000;

}  // namespace

std::span<const WgmmaTiling> usual_wgmma_tilings() { return kUsual; }

std::span<const WgmmaTiling> all_wgmma_tilings() {
  static const auto* const all = [] {
    auto* tilings = new std::vector<WgmmaTiling>(std::begin(kUsual), std::end(kUsual));
    for (const int cols : {32, 48, 64, 80, 96, 112, 128, 160, 192, 224, 256}) {
      for (const WgmmaTiling& tiling :
           {WgmmaTiling{64, cols, true, 1}, {128, cols, false, 1}, {128, cols, false, 2}}) {
        if (std::find(tilings->begin(), tilings->end(), tiling) == tilings->end())
          tilings->push_back(tiling);
      }
    }
    return tilings;
  }();
  return *all;
}

Waves::Waves(const WgmmaTiling& tiling, const GemmCall& call, int processors)
    : tiles(blocks_in("gemm", {ceil_div(call.m, s64{tiling.rows} * tiling.blocks),
                               ceil_div<s64>(call.n, tiling.cols), call.batch})),
      takers(std::max(processors / tiling.blocks, 1)) {}

Schedule schedule_for(const WgmmaTiling& tiling, bool splits, const GemmSpec& spec,
                      const GemmCall& call, int processors) {
  const auto real = [](s64 count) { return static_cast<double>(count); };
  const Waves waves(tiling, call, processors);
  const s64 steps = ceil_div<s64>(call.k, kWgmmaDepth);
  const double area = tiling.rows * tiling.cols;
  // Loads are partly hidden, and count as two cycles for each row of A and column of B; a pair
  // shares those of B.
  const double step =
      area * kWgmmaDepth / kMultiplyAdds + 2 * (tiling.rows + real(tiling.cols) / tiling.blocks);
  // Ping-pong hides the end of every tile but the last, for which it has half the threads.
  const double ends = area / (spec.activation == Activation::None ? 16 : 4) *
                      real(tiling.ping_pong ? 2 : ceil_div(waves.tiles, waves.takers));
  const double memory = real(call.m + call.n) * real(call.k) * real(call.batch) *
                        size_of(spec.type) / kBytesFromMemory / std::max(processors, 1);
  const double part =
      kRoundTrip + real(std::min<s64>(call.m, tiling.rows)) * tiling.cols * 4 / kBytesOfParts;

  const auto with_parts = [&](s64 parts) {
    const s64 rounds = ceil_div(waves.in_last_wave * parts, waves.takers);
    const double loop =
        step * real(waves.tiles / waves.takers * steps + rounds * ceil_div(steps, parts));
    // Of the multiprocessors and the memory, the quicker is mostly hidden behind the slower.
    return Schedule{parts, std::max(loop, memory) + std::min(loop, memory) / 4 + ends +
                               (splits ? kMemset + part * real(rounds + parts) : 0)};
  };
  const s64 most = splits && waves.in_last_wave != 0 ? most_parts(call.k) : 1;
  Schedule best = with_parts(std::min<s64>(most, 2));
  for (s64 parts = 3; parts <= most && part * real(parts) < step * real(steps); ++parts) {
    if (const Schedule other = with_parts(parts); other.cycles < best.cycles) best = other;
  }
  return best;
}

}  // namespace ptxgen::kernels
