// A block takes a row. Each thread keeps a running peak and sum, so the loss reads the row once.
#include <cmath>
#include <limits>
#include <numbers>

#include "indexing.hpp"
#include "training/row_walk.hpp"

namespace ptxgen::kernels {
namespace {

struct Normaliser {
  Val<f32> peak;
  Val<f32> sum;  ///< of exp(logit - peak)
};

Normaliser normaliser_of(Builder& k, const RowWalk& walk, RowOf& logits) {
  // It is finite, so that logits of -∞ weigh nothing.
  auto peak = k.var<f32>(std::numeric_limits<f32>::lowest(), "peak");
  auto sum = k.var<f32>(0.0F, "sum");
  walk.for_each([&](const Piece& piece) {
    const Val<f32> before = peak;
    Vals<f32> own;
    for (int e = 0; e < walk.width(); ++e)
      peak = max(peak, own.emplace_back(select(piece.exists, logits.at(piece, e), -INFINITY)));
    sum *= exp_approx(before - peak);
    for (const Val<f32>& logit : own) sum += exp_approx(logit - peak);
  });
  const Val<f32> highest = block_reduce(k, Reduce::Max, peak);
  return {highest, block_reduce(k, Reduce::Sum, sum * exp_approx(peak - highest))};
}

}  // namespace

Kernel generate(const CrossEntropySpec& spec, Target target) {
  using enum View::Access;
  Builder k(spec.gradient ? "cross_entropy_backward" : "cross_entropy", target,
            {static_cast<u32>(spec.share.threads)});
  k.describe("Grid: x = rows");
  k.await_earlier_kernel();
  const RowWalk walk(k, spec.share);
  const Val<s64> ignored = k.scalar<s64>("ignored");
  const Val<u32> row = k.block_x();
  const View all = walk.matrix("logits", spec.logits, walk.rows());
  const View targets(k, "targets", spec.targets, {walk.rows()});
  const Val<s64> wanted = load_index(targets.at({row}), spec.targets);
  const Val<bool> counts = wanted != ignored;
  k.trap_if(counts & (cast<u64>(wanted) >= cast<u64>(walk.cols())));
  const Val<u32> target_col = cast<u32>(wanted);
  RowOf logits(walk, all, row);

  if (spec.gradient) {
    const Val<f32> factor = load(View(k, "factor", Type::F32, {1}).at({}).as<f32>());
    const RowOf slopes(walk, walk.matrix("dlogits", *spec.gradient, walk.rows(), Written), row);
    const auto write = [&] {
      const Normaliser total = normaliser_of(k, walk, logits);
      const Val<f32> share = factor / total.sum;
      walk.for_each([&](const Piece& piece) {
        slopes.store(piece, spec.adds, [&](int e) {
          const Val<f32> weight = exp_approx(logits.at(piece, e) - total.peak);
          return fma(weight, share, select(piece.col + e == target_col, -factor, 0.0F));
        });
      });
    };
    const auto clear = [&] {
      walk.for_each([&](const Piece& piece) {
        slopes.store(piece, false, [](int /*element*/) { return constant<f32>(0.0F); });
      });
    };
    k.if_(counts, write, spec.adds ? Builder::Body() : clear);
  } else {
    const View losses(k, "losses", Type::F32, {walk.rows()}, Written);
    auto loss = k.var<f32>(0.0F, "loss");
    k.if_(counts, [&] {
      const Val<f32> right = load_floats(all.at({row, target_col}), spec.logits, 1)[0];
      const Normaliser total = normaliser_of(k, walk, logits);
      loss = fma(log2_approx(total.sum), std::numbers::ln2_v<f32>, total.peak - right);
    });
    store_if(k.thread_x() == 0, losses.at({row}).as<f32>(), loss);
  }
  return k.finish([](const Call& call) { return Dim3{call.get<u32>("rows")}; });
}

}  // namespace ptxgen::kernels
