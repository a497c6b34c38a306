#include "gemm/tma_schedule.hpp"

#include <algorithm>

#include "checks.hpp"
#include "gemm/tiling.hpp"

namespace ptxgen::kernels {
namespace {

using enum MmaAtom::Team;

constexpr TmaTiling kForTensorMemory[] = {{128, 256, false, 2, false, Thread},
                                          {128, 256, false, 1, false, Thread},
                                          {128, 128, false, 2, false, Thread},
                                          {128, 128, false, 1, false, Thread},
                                          {128, 64, false, 1, false, Thread}};
/// sm_120 only emulates multicast, so these have no pairs.
constexpr TmaTiling kForWarps[] = {{128, 128, true, 1, false, Warp},
                                   {128, 128, false, 1, false, Warp},
                                   {64, 128, true, 1, false, Warp},
                                   {64, 64, true, 1, false, Warp}};
constexpr TmaTiling kUsual[] = {
    {128, 256, false, 2}, {128, 256, false, 1}, {128, 192, false, 2},    {128, 192, true, 2},
    {128, 128, true, 2},  {128, 128, true, 1},  {128, 128, false, 1},    {64, 128, true, 1},
    {64, 64, true, 1},    {64, 32, true, 1},    {16, 64, true, 1, true}, {32, 64, true, 1, true}};
constexpr TmaTiling kForFewRows[] = {{64, 24, true, 1},        {64, 40, true, 1},
                                     {64, 56, true, 1},        {64, 64, true, 1, true},
                                     {16, 128, true, 1, true}, {32, 128, true, 1, true},
                                     {64, 128, true, 1, true}};

/// Of 16 bits, in one cycle of one multiprocessor: of an H100, a B200 and an RTX 5090.
constexpr double multiply_adds(MmaAtom::Team team) {
  return team == Warpgroup ? 2048 : team == Thread ? 4096 : 256;
}

/// Whether the tensor cores go on to the next tile during an epilogue.
bool hides_epilogue(const TmaTiling& tiling) { return tiling.ping_pong || tiling.team == Thread; }

// What else a multiprocessor does in a cycle, and how many cycles some things take.
constexpr double kBytesFromMemory = 15;
constexpr double kBytesOfParts = 48;
constexpr double kRoundTrip = 600;
constexpr double kMemset = 3000;

}  // namespace

std::span<const TmaTiling> usual_tma_tilings(Target target) {
  const std::optional<MmaAtom::Team> team = MmaAtom::team_with_tma(target);
  if (team == Thread) return kForTensorMemory;
  if (team == Warp) return kForWarps;
  return team ? kUsual : std::span<const TmaTiling>();
}

std::span<const TmaTiling> all_tma_tilings(Target target) {
  if (MmaAtom::team_with_tma(target) != Warpgroup) return usual_tma_tilings(target);
  static const auto* const all = [] {
    auto* tilings = new std::vector<TmaTiling>(std::begin(kUsual), std::end(kUsual));
    tilings->insert(tilings->end(), std::begin(kForFewRows), std::end(kForFewRows));
    for (const int cols : {32, 48, 64, 80, 96, 112, 128, 160, 192, 224, 256}) {
      for (const TmaTiling& tiling :
           {TmaTiling{64, cols, true, 1}, {128, cols, false, 1}, {128, cols, false, 2}}) {
        if (std::find(tilings->begin(), tilings->end(), tiling) == tilings->end())
          tilings->push_back(tiling);
      }
    }
    return tilings;
  }();
  return *all;
}

bool is_crowded(const TmaTiling& tiling) {
  return tiling.ping_pong && tiling.rows * tiling.cols > 128 * 128;
}

bool can_take(const TmaTiling& tiling, const GemmSpec& spec, const GemmSizes& sizes) {
  const int own = tiling.rows * tiling.cols / (tiling.ping_pong ? 1 : 2);
  // Blackwell's assembler spills if so many sums wait for a residual, and for much else.
  const bool is_heavy =
      spec.residual && (spec.residual == Type::F32 || spec.output_alignment < 16 || spec.reads_c ||
                        has_long_epilogue(spec));
  if (tiling.team != Warpgroup && own > 64 * 128 && is_heavy) return false;
  if (promotes_steps(spec, tiling)) {
    // Partial sums take as many registers again, and a tile has one block of B's scales.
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
  const TmaTiling& tiling = schedule.tma.value();
  // TMA fetches a row-major B in panels, of which an odd width would need many.
  if (!spec.trans_b && tiling.cols % 32 != 0) return false;
  const Waves waves(tiling, sizes, schedule.processors);
  return hides_epilogue(tiling) || !has_long_epilogue(spec) || waves.tiles <= waves.takers;
}

Waves::Waves(const TmaTiling& tiling, const GemmSizes& sizes, int processors)
    : tiles(blocks_in("gemm", {sizes.row_tiles(s64{tiling.rows} * tiling.blocks),
                               ceil_div<s64>(sizes.n, tiling.cols), sizes.batch})),
      takers(std::max(processors / tiling.blocks, 1)) {}

Estimate estimate(const GemmSpec& spec, const GemmSchedule& schedule, const GemmSizes& sizes) {
  const TmaTiling& tiling = schedule.tma.value();
  const bool splits = schedule.splits;
  const auto real = [](s64 count) { return static_cast<double>(count); };
  const Waves waves(tiling, sizes, schedule.processors);
  const s64 steps = ceil_div<s64>(sizes.k, tma_depth(spec, tiling));
  const double area = tiling.rows * tiling.cols;
  // Loads are partly hidden, and count as two cycles for each 128 bytes of A and of B; a pair
  // shares those of B.
  const double line = tma_depth(spec, tiling) * size_of(spec.type) / 128.0;
  const double step = line * (area * 64 / multiply_adds(tiling.team) +
                              2 * (tiling.rows + real(tiling.cols) / tiling.blocks));
  // The end of the last tile is never hidden, and ping-pong has half the threads for it.
  const double ends = area / (has_long_epilogue(spec) ? 4 : 16) *
                      real(tiling.ping_pong         ? 2
                           : hides_epilogue(tiling) ? 1
                                                    : ceil_div(waves.tiles, waves.takers));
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
