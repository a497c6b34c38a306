// Attention as a whole: one launch, or with split keys, two.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "attention/flash.hpp"
#include "attention/wgmma.hpp"
#include "checks.hpp"
#include "indexing.hpp"

namespace ptxgen::kernels {
namespace {

constexpr u32 kMergeThreads = 128;
constexpr s64 kMaxSplits = 64;
/// The merge reads this many splits before it uses any, so that it waits for memory seldom.
constexpr int kSplitsAtOnce = 12;

/// Averages the splits' results, each by its share of the weights. A thread makes one element.
Kernel merge(const AttentionSpec& spec, Target target) {
  Builder k("attention_merge", target, {kMergeThreads});
  k.describe(fmt::format("Grid: x = ceil(rows * {} / {}), where rows = batch * heads * queries",
                         spec.head_dim, kMergeThreads));
  k.await_earlier_kernel();
  const Global<f32> parts = k.buffer<f32>("parts");
  const Global<f32> part_totals = k.buffer<f32>("part_totals");
  const Val<u32> splits = k.scalar<u32>("splits");
  const Val<f32> scale = k.scalar<f32>("scale");
  const Val<u32> rows = k.scalar<u32>("rows");
  const Val<u32> heads = k.scalar<u32>("heads");
  const Val<u32> queries = k.scalar<u32>("queries");
  const HeadsInput o(k, "o", spec.type);
  const std::optional<Global<f32>> log_sum_exp = buffer_if<f32>(spec.log_sum_exp, k, "log_sum_exp");

  const Val<u32> first = k.block_x() * kMergeThreads;
  const Vals<u32> element = unravel(first + k.thread_x(), {constant<u32>(spec.head_dim)});
  const Val<u32>& row = element[0];
  const Val<u32>& col = element[1];
  k.return_if(row >= rows);
  const Val<u64> first_slot = mul_wide(row, splits);
  const Global<f32> totals = part_totals + first_slot * 2;
  const Global<f32> values = parts + first_slot * spec.head_dim + col;

  Var<f32> peak = k.var<f32>(-INFINITY, "peak");
  Var<f32> total = k.var<f32>(0.0F, "total");
  Var<f32> sum = k.var<f32>(0.0F, "sum");
  const auto base = [&] { return select(peak == -INFINITY, 0.0F, peak); };
  k.for_(0, splits, kSplitsAtOnce, [&](const Val<u32>& split) {
    struct Part {
      Val<f32> peak;
      Val<f32> total;
      Val<f32> value;
    };
    const Val<f32> earlier = peak;
    const Global<f32> next_totals = totals + split * 2;
    const Global<f32> next_values = values + split * spec.head_dim;
    std::vector<Part> next;
    for (int i = 0; i < kSplitsAtOnce; ++i) {
      const Val<bool> exists = splits - split > i;
      const Vals<f32> pair = load_vector(next_totals + i * 2, 2, exists);
      const Val<f32> value = load_if(exists, next_values + i * spec.head_dim, 0.0F);
      peak = max(peak,
                 next.emplace_back(Part{select(exists, pair[0], -INFINITY), pair[1], value}).peak);
    }
    const auto share = [&, highest = base()](const Val<f32>& own) {
      return exp_approx((own - highest) * scale);
    };
    const Val<f32> correction = share(earlier);
    total *= correction;
    sum *= correction;
    for (const Part& part : next) {
      const Val<f32> weight = part.total * share(part.peak);
      total += weight;
      sum = fma(weight, part.value, sum);
    }
  });

  const Vals<u32> place = unravel(row, {heads, queries});
  const Val<bool> is_empty = total == 0.0F;
  const Val<f32> result = select(is_empty, 0.0F, sum * rcp_approx(total));
  store_floats(o.at(place[0], place[1], place[2]).advanced(col, size_of(spec.type)), spec.type,
               {result});
  if (log_sum_exp) {
    const Val<f32> log_total = log2_approx(total) * std::numbers::ln2_v<f32>;
    const Val<f32> log = fma(base(), scale, log_total);
    store_if(col == 0, *log_sum_exp + row, log);
  }
  return k.finish([spec](const Call& call) {
    return Dim3{
        ceil_div(blocks_in("attention", {call.get<s64>("rows"), spec.head_dim}), kMergeThreads)};
  });
}

}  // namespace

Kernel attention(const AttentionSpec& spec, Target target) {
  if (spec.wgmma) return attend_with_wgmma(spec, target);
  const AttentionTiling tiling = AttentionTiling::choose(spec, target);
  Kernel flash = flash_attention(spec, tiling, target);
  if (spec.split_for == 0) return flash;

  const Kernel merger = merge(spec, target);
  const auto planner = [=](const Call& call) {
    const CheckedCall checked = CheckedCall::read(spec, call);
    if (checked.is_empty()) return Plan{};
    // Two blocks for each processor, if the keys go that far.
    const s64 wanted = 2 * s64{spec.split_for} / checked.blocks(tiling.rows());
    const s64 splits =
        std::clamp<s64>(std::min(wanted, checked.keys / kLeastKeysInSplit), 1, kMaxSplits);
    const s64 rows = checked.batch * checked.heads * checked.queries;
    const std::size_t column_bytes = static_cast<std::size_t>(rows * splits) * sizeof(f32);
    const WorkspacePointer parts{0};
    const WorkspacePointer totals{column_bytes * static_cast<std::size_t>(spec.head_dim)};
    const f32 scale = checked.scale >= kLeastDeferredScale ? checked.scale.value() : 1;

    Arguments first = call.arguments();
    first.insert(first.end(), {splits, parts, totals});
    Arguments second{parts, totals, splits, scale, rows, checked.heads, checked.queries};
    append(second, checked.o.data, checked.o);
    if (spec.log_sum_exp) second.emplace_back(checked.log_sum_exp);
    Plan plan{{}, totals.offset + 2 * column_bytes};
    plan.append(flash.plan(std::move(first)));
    plan.append(merger.plan(std::move(second)));
    return plan;
  };
  return {Module::link({flash.module(), merger.module()}),
          {flash.inputs().begin(), flash.inputs().end() - 3},
          planner};
}

}  // namespace ptxgen::kernels
