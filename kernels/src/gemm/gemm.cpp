// A GEMM as a whole: one launch, or with K split, two.
#include <algorithm>

#include "checks.hpp"
#include "gemm/call.hpp"
#include "gemm/inputs.hpp"
#include "gemm/wgmma.hpp"

namespace ptxgen::kernels {
namespace {

constexpr u32 kMergeThreads = 128;

void describe(Builder& k, const GemmSpec& spec, const Tiling& tiling) {
  describe_problem(k, spec);
  k.describe(
      fmt::format("Tiles: {}x{}x{} in {} stages, {}", tiling.block.rows, tiling.block.cols,
                  tiling.depth, tiling.stages,
                  spec.vector_rows != 0 || choose_variant(spec, k.target()) == GemmVariant::Tiled
                      ? "in f32 registers"
                      : "on tensor cores"));
  k.describe(fmt::format("Grid: x = ceil(m / {}) * ceil(n / {}){}, and y * z >= batch",
                         tiling.block.rows, tiling.block.cols,
                         spec.split_for != 0 ? " * splits" : ""));
}

Kernel multiply(const GemmSpec& spec, const Tiling& tiling, Target target) {
  Builder k("gemm", target, {static_cast<u32>(tiling.threads())});
  k.min_blocks_per_sm(tiling.blocks_per_sm);
  describe(k, spec, tiling);
  k.await_earlier_kernel();
  (spec.vector_rows != 0 ? multiply_vectors : multiply_tiles)(k, Inputs{k, spec}, tiling);
  return k.finish([spec, tiling](const Call& call) {
    return plan_grid(spec, tiling, call, spec.split_for != 0 ? call.get<s64>("splits") : 1);
  });
}

/// Adds up the parts in order, and finishes C. A thread makes one element.
Kernel merge(GemmSpec spec, Target target) {
  spec.split_for = 0;
  Builder k("gemm_merge", target, {kMergeThreads});
  k.describe(fmt::format("Grid: x = ceil(batch * m * n / {})", kMergeThreads));
  k.await_earlier_kernel();
  const Inputs in{k, spec};
  const Global<f32> parts = k.buffer<f32>("parts");
  const Val<u32> splits = k.scalar<u32>("splits");

  const Val<u32> first = k.block_x() * kMergeThreads;
  const Vals<u32> place = unravel(first + k.thread_x(), {in.m, in.n});
  k.return_if(place[0] >= in.batch);
  const Val<u32> part_size = in.m * in.n;
  const Val<u32> within_part = fma(place[1], in.n, place[2]);
  const Global<f32> own = parts + mul_wide(place[0] * splits, part_size) + within_part;
  Var<f32> sum = k.var<f32>(0.0F, "sum");
  k.for_(0, splits, 1,
         [&](const Val<u32>& split) { sum += load(own + mul_wide(split, part_size)); });

  const Type type = output_type(spec);
  const Val<u64> within_item = mul_wide(place[1], in.ldc);
  in.epilogue().write_one(
      sum, in.c.advanced(fma(cast<u64>(place[0]), in.stride_c, within_item), size_of(type)),
      place[2], type);
  return k.finish([](const Call& call) {
    return Dim3{ceil_div(
        blocks_in("gemm", {call.get<s64>("batch"), call.get<s64>("m"), call.get<s64>("n")}),
        kMergeThreads)};
  });
}

Kernel multiply_in_parts(const GemmSpec& spec, const Tiling& tiling, Target target) {
  GemmSpec plain = spec;
  plain.output = Type::F32;
  plain.output_alignment =
      std::min(16, spec.output_alignment / size_of(output_type(spec)) * size_of(Type::F32));
  plain.bias = false;
  plain.activation = Activation::None;
  const Kernel multiplier = multiply(plain, tiling, target);
  const Kernel merger = merge(spec, target);

  const auto planner = [=](const Call& call) {
    const u64 blocks = plan_grid(spec, tiling, call).volume();
    if (blocks == 0) return Plan{};
    GemmCall part = read_call(spec, call);
    // Two blocks for each processor, if K goes that far.
    const s64 splits = std::max<s64>(
        std::min(2 * s64{spec.split_for} / static_cast<s64>(blocks), part.k / kLeastSplitDepth), 1);
    const s64 item_size = s64{blocks_in("gemm", {part.m, part.n})} * splits;
    Plan plan{{}, static_cast<std::size_t>(item_size * part.batch) * sizeof(f32)};
    part = {part.a, part.b, {{}, {}, item_size}, {}, part.m, part.n, part.k, part.batch};

    Arguments first = arguments(plain, part);
    first[2] = WorkspacePointer{};
    first.insert(first.end(), {splits, round_up<s64>(ceil_div(part.k, splits), tiling.depth)});
    Arguments second = call.arguments();
    second.insert(second.end(), {WorkspacePointer{}, splits});
    plan.append(multiplier.plan(std::move(first)));
    plan.append(merger.plan(std::move(second)));
    return plan;
  };
  return {Module::link({multiplier.module(), merger.module()}),
          {merger.inputs().begin(), merger.inputs().end() - 2},
          planner};
}

}  // namespace

Kernel gemm(const GemmSpec& spec, Target target) {
  if (spec.wgmma) return multiply_with_wgmma(spec, target);
  return (spec.split_for != 0 ? multiply_in_parts : multiply)(spec, choose_tiling(spec, target),
                                                              target);
}

}  // namespace ptxgen::kernels
