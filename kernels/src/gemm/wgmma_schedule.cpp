#include "gemm/wgmma_schedule.hpp"

#include <algorithm>

#include "checks.hpp"
#include "gemm/tiling.hpp"

namespace ptxgen::kernels {
namespace {

constexpr WgmmaTiling kUsual[] = {
    {128, 256, false, 2}, {128, 256, false, 1}, {128, 192, false, 2},    {128, 192, true, 2},
    {128, 128, true, 2},  {128, 128, true, 1},  {128, 128, false, 1},    {64, 128, true, 1},
    {64, 64, true, 1},    {64, 32, true, 1},    {16, 64, true, 1, true}, {32, 64, true, 1, true}};
constexpr WgmmaTiling kForFewRows[] = {{64, 24, true, 1},        {64, 40, true, 1},
                                       {64, 56, true, 1},        {64, 64, true, 1, true},
                                       {16, 128, true, 1, true}, {32, 128, true, 1, true},
                                       {64, 128, true, 1, true}};

// What one multiprocessor of an H100 does in a cycle, and how many cycles some things take.
constexpr double kMultiplyAdds = 2048;
constexpr double kStepOfHalves = 64;  ///< fp8 takes twice the depth in the same time
constexpr double kBytesFromMemory = 15;
constexpr double kBytesOfParts = 48;
constexpr double kRoundTrip = 600;
constexpr double kMemset = 3000;

}  // namespace

std::span<const WgmmaTiling> usual_wgmma_tilings() { return kUsual; }

std::span<const WgmmaTiling> all_wgmma_tilings() {
  static const auto* const all = [] {
    auto* tilings = new std::vector<WgmmaTiling>(std::begin(kUsual), std::end(kUsual));
    tilings->insert(tilings->end(), std::begin(kForFewRows), std::end(kForFewRows));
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

bool is_crowded(const WgmmaTiling& tiling) {
  return tiling.ping_pong && tiling.rows * tiling.cols > 128 * 128;
}

bool can_take(const WgmmaTiling& tiling, const GemmSpec& spec, const GemmSizes& sizes) {
  if (is_fp8(spec.type)) {
    // Partial sums take as many registers again, and a tile has one block of B's scales.
    const int own = tiling.rows * tiling.cols / (tiling.ping_pong ? 1 : 2);
    if (tiling.swapped || own > 64 * 128) return false;
    if (spec.scaling == GemmScaling::Blocks && kScaleBlock % tiling.cols != 0) return false;
  }
  if (spec.grouped && tiling.blocks != 1) return false;
  const bool has_few_rows = sizes.rows_together() <= tiling.rows;
  // Nothing promises that an MMA gives the same bits with its operands exchanged.
  if (tiling.swapped) return has_few_rows && !spec.batch_invariant;
  if (tiling.cols % 16 != 0) return has_few_rows && spec.trans_b;
  return !is_crowded(tiling) || (!spec.reads_c && !spec.residual && !spec.epilogue &&
                                 stores_by_tma(spec) && spec.activation != Activation::GeluErf);
}

bool is_promising(const GemmSpec& spec, const GemmSchedule& schedule, const GemmSizes& sizes) {
  const WgmmaTiling& tiling = schedule.wgmma.value();
  // TMA fetches a row-major B in panels, of which an odd width would need many.
  if (!spec.trans_b && tiling.cols % 32 != 0) return false;
  // Only ping-pong keeps the tensor cores busy during a long epilogue.
  const Waves waves(tiling, sizes, schedule.processors);
  return tiling.ping_pong || !has_long_epilogue(spec) || waves.tiles <= waves.takers;
}

Waves::Waves(const WgmmaTiling& tiling, const GemmSizes& sizes, int processors)
    : tiles(blocks_in("gemm", {sizes.row_tiles(s64{tiling.rows} * tiling.blocks),
                               ceil_div<s64>(sizes.n, tiling.cols), sizes.batch})),
      takers(std::max(processors / tiling.blocks, 1)) {}

Estimate estimate(const GemmSpec& spec, const GemmSchedule& schedule, const GemmSizes& sizes) {
  const WgmmaTiling& tiling = schedule.wgmma.value();
  const bool splits = schedule.splits;
  const auto real = [](s64 count) { return static_cast<double>(count); };
  const Waves waves(tiling, sizes, schedule.processors);
  const s64 steps = ceil_div<s64>(sizes.k, wgmma_depth(spec));
  const double area = tiling.rows * tiling.cols;
  // Loads are partly hidden, and count as two cycles for each row of A and column of B; a pair
  // shares those of B.
  const double step =
      area * kStepOfHalves / kMultiplyAdds + 2 * (tiling.rows + real(tiling.cols) / tiling.blocks);
  // Ping-pong hides the end of every tile but the last, for which it has half the threads.
  const double ends = area / (has_long_epilogue(spec) ? 4 : 16) *
                      real(tiling.ping_pong ? 2 : ceil_div(waves.tiles, waves.takers));
  const double memory = real(sizes.m + sizes.n * std::clamp<s64>(sizes.groups, 1, sizes.m)) *
                        real(sizes.k) * real(sizes.batch) * size_of(spec.type) / kBytesFromMemory /
                        schedule.processors;
  const double part =
      kRoundTrip + real(std::min<s64>(sizes.m, tiling.rows)) * tiling.cols * 4 / kBytesOfParts;

  const auto with_parts = [&](s64 parts) {
    const s64 rounds = ceil_div(waves.in_last_wave * parts, waves.takers);
    const s64 busiest = waves.tiles / waves.takers * steps + rounds * ceil_div(steps, parts);
    const double loop = step * real(busiest);
    // A multiprocessor counts as having only its own share of the memory's bandwidth.
    const double reading = memory * real(busiest * waves.takers) / real(waves.tiles * steps);
    // Of the two, the quicker is mostly hidden behind the slower.
    return Estimate{parts, std::max(loop, reading) + std::min(loop, reading) / 4 + ends +
                               (splits ? kMemset + part * real(rounds + parts) : 0)};
  };
  const s64 most = splits && waves.in_last_wave != 0 ? most_parts(sizes.k) : 1;
  Estimate best = with_parts(std::min<s64>(most, 2));
  for (s64 parts = 3; parts <= most && part * real(parts) < step * real(steps); ++parts) {
    if (const Estimate other = with_parts(parts); other.cycles < best.cycles) best = other;
  }
  return best;
}

}  // namespace ptxgen::kernels
