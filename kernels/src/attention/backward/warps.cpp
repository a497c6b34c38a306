// The backward pass for every target: the warps divide the kept rows, and share the streamed ones.
#include "attention/backward/work.hpp"
#include "attention/products.hpp"
#include "checks.hpp"

namespace ptxgen::kernels {
namespace {

/// Its `keys` are the streamed rows of a step.
AttentionTiling tiling_for(const AttentionBackwardSpec& spec, Target target) {
  const AttentionSpec& forward = spec.forward;
  AttentionTiling tiling{
      has_tensor_cores(forward.type, target), 4,           16, 64, round_up(forward.head_dim, 16),
      round_up(value_dim(forward), 16),       forward.type};
  const int sums = spec.pass == BackwardInputs::Pass::KV ? tiling.key_width + tiling.value_width
                                                         : tiling.width();
  tiling.is_crowded = sums >= 256;
  if (sums > 128 || changes_scores(forward)) tiling.keys = 32;
  if (!tiling.has_tensor_cores || target.sm < 80 ||
      (sums > 128 && (changes_scores(forward) || forward.packed)))
    tiling.keys = 16;
  if (!tiling.has_tensor_cores && tiling.is_crowded) tiling.keys = 8;
  return tiling;
}

struct Streaming {
  TileFormat format;
  int arrays;
  bool has_two_stages;
};

/// Calls `compute` with a tile of each array, for each step.
void stream(
    Builder& k, const Val<u32>& steps, const Streaming& how,
    const std::function<Window(int which, const Val<u32>& step)>& source,
    const std::function<void(const std::vector<SharedTile>&, const Val<u32>& step)>& compute) {
  std::vector<SharedTile> tiles;
  if (!how.has_two_stages) {
    return k.for_(0, steps, 1, [&](const Val<u32>& step) {
      k.barrier();
      for (int which = 0; which < how.arrays; ++which)
        copy(tiles.emplace_back(k, "streamed", how.format), source(which, step));
      k.barrier();
      compute(tiles, step);
    });
  }
  Pipeline pipe(k, 2);
  pipe.keep_rings();
  std::vector<Ring> rings;
  while (std::ssize(rings) < how.arrays) rings.push_back(pipe.ring("streamed", how.format));
  const auto fill = [&](const Stage& stage, const Val<u32>& step) {
    int which = 0;
    for (const Ring& ring : rings) copy_async(ring[stage], source(which++, step));
  };
  pipe.run(steps, fill, [&](const Stage& stage, const Val<u32>& step) {
    for (const Ring& ring : rings) tiles.push_back(ring[stage]);
    compute(tiles, step);
  });
}

}  // namespace

Kernel differentiate_with_warps(const AttentionBackwardSpec& spec, Target target) {
  AttentionTiling tiling = tiling_for(spec, target);
  const bool has_two_stages = tiling.fit_memory(2, 4, 0, target);
  Builder k(entry_name(spec), target, {static_cast<u32>(tiling.warps * kWarpSize)});
  k.min_blocks_per_sm(1);
  k.describe(fmt::format("Tiles: {} kept rows by {} streamed ones", tiling.rows(), tiling.keys));
  k.await_earlier_kernel();
  const BackwardInputs in{k, spec};
  const BackwardWork work(in, tiling.rows(), tiling.keys);
  const int arrays = in.from_slopes ? 2 : 1;

  std::vector<SharedTile> kept;
  for (int which = 0; which < arrays; ++which) {
    copy(kept.emplace_back(k, "kept", tiling.format(tiling.rows())),
         work.window(in.kept(which), true, work.kept()));
  }
  const int streamed_arrays = in.from_slopes || in.from_weights ? 2 : 1;

  const Val<u32> first = k.warp_index() * tiling.warp_rows;
  Products products(k, tiling);
  Accumulator weights(k, {tiling.warp_rows, tiling.keys});
  const auto sums_for = [&](const std::optional<View>& gradient, int width) {
    std::optional<Accumulator> sums;
    if (gradient) work.begin(sums.emplace(k, Extent{tiling.warp_rows, width}), *gradient, first);
    return sums;
  };
  std::optional<Accumulator> of_slopes = sums_for(in.from_slopes, tiling.key_width);
  std::optional<Accumulator> of_weights = sums_for(in.from_weights, tiling.value_width);
  std::vector<Var<f32>> totals;
  for (int i = 0; streamed_arrays == 1 && i < weights.own_rows(); ++i)
    totals.push_back(k.var<f32>(0.0F, "total"));

  const auto compute = [&](const std::vector<SharedTile>& streamed, const Val<u32>& step) {
    const BackwardWork::Place place = work.streamed(step);
    products.score(weights, kept[0], first, streamed[0], tiling.key_width);
    const Vals<f32> of_softcap = work.weigh(weights, first, place);
    if (!totals.empty()) {
      auto total = totals.begin();
      for (const Val<f32>& sum : weights.fold_rows(Reduce::Sum)) *total++ += sum;
    }
    if (of_weights) products.weigh(*of_weights, weights, streamed[1]);
    if (!of_slopes) return;
    Accumulator slopes(k, weights.extent());
    products.score(slopes, kept[1], first, streamed[1], tiling.value_width);
    work.differentiate(slopes, weights, of_softcap, first, place);
    // Without tensor cores, both go through one tile in shared memory.
    if (of_weights && !tiling.has_tensor_cores) k.warp_barrier();
    products.weigh(*of_slopes, slopes, streamed[0]);
  };
  const auto source = [&](int which, const Val<u32>& step) {
    return work.window(in.streamed(which), false, work.streamed(step));
  };
  stream(k, work.steps(), {tiling.format(tiling.keys), streamed_arrays, has_two_stages}, source,
         compute);

  if (of_slopes) work.end(*of_slopes, in.from_slopes.value(), first);
  if (of_weights) work.end(*of_weights, in.from_weights.value(), first);
  if (!totals.empty()) work.store_totals(weights, Vals<f32>(totals.begin(), totals.end()), first);
  return k.finish(backward_grid(spec, tiling.rows()));
}

}  // namespace ptxgen::kernels
