#include <algorithm>

#include "checks.hpp"
#include "gemm/call.hpp"
#include "gemm/inputs.hpp"
#include "gemm/tma.hpp"

namespace ptxgen::kernels {
namespace {

void describe(Builder& k, const GemmSpec& spec, const Tiling& tiling) {
  describe_problem(k, spec);
  k.describe(fmt::format(
      "Tiles: {}x{}x{} in {} stages, {}", tiling.block.rows, tiling.block.cols, tiling.depth,
      tiling.stages,
      spec.schedule.vector_rows != 0 || choose_variant(spec, k.target()) == GemmVariant::Tiled
          ? "in f32 registers"
          : "on tensor cores"));
  k.describe(fmt::format(
      fmt::runtime(spec.grouped ? "Grid: x = (m / {} + batch + 1) * ceil(n / {}){}"
                                : "Grid: x = ceil(m / {}) * ceil(n / {}){}, and y * z >= batch"),
      tiling.block.rows, tiling.block.cols, spec.schedule.splits ? " * splits" : ""));
}

Kernel multiply(const GemmSpec& spec, const Tiling& tiling, Target target) {
  Builder k("gemm", target, {static_cast<u32>(tiling.threads())});
  k.min_blocks_per_sm(tiling.blocks_per_sm);
  describe(k, spec, tiling);
  k.await_earlier_kernel();
  (spec.schedule.vector_rows != 0 ? multiply_vectors : multiply_tiles)(k, GemmInputs{k, spec},
                                                                       tiling);
  return k.finish([spec, tiling](const Call& call) {
    return plan_grid(tiling, GemmSizes::read(spec, call),
                     spec.schedule.splits ? call.get<s64>("splits") : 1);
  });
}

Split::Needs needs_of_split(const GemmSpec& spec, const Tiling& tiling, const Call& call) {
  const GemmSizes sizes = GemmSizes::read(spec, call);
  const std::size_t tiles = plan_grid(tiling, sizes).volume();
  if (tiles == 0) return {};
  // Two blocks for each processor, if K goes that far.
  const s64 wanted = 2 * s64{spec.schedule.processors} / static_cast<s64>(tiles);
  const auto parts = static_cast<u32>(std::clamp<s64>(wanted, 1, most_parts(sizes.k)));
  const int in_part = round_up(tiling.block.rows * tiling.block.cols, tiling.threads());
  return {parts, tiles, tiles * parts * static_cast<std::size_t>(in_part)};
}

}  // namespace

Kernel gemm(const GemmSpec& spec, Target target) {
  if (spec.schedule.tma) return multiply_with_tma(spec, target);
  const Tiling tiling = choose_tiling(spec, target);
  Kernel kernel = multiply(spec, tiling, target);
  if (!spec.schedule.splits) return kernel;
  return Split::supply(std::move(kernel), [spec, tiling](const Call& call) {
    return needs_of_split(spec, tiling, call);
  });
}

}  // namespace ptxgen::kernels
