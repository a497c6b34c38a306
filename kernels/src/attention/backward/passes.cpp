// Which launches a backward call takes, their arguments, and the first of them.
#include <cmath>
#include <numbers>

#include "attention/backward/work.hpp"
#include "attention/call.hpp"
#include "checks.hpp"

namespace ptxgen::kernels {
namespace {

using Pass = AttentionBackwardSpec::Pass;

constexpr u32 kThreads = 256;
constexpr int kLanesPerQuery = 8;
constexpr int kChunk = 8;

s64 padded(s64 queries) { return round_up<s64>(queries + BackwardInputs::kPadding, 2); }

/// The padding, and any query that sees no key, get a level that makes each of their weights 0.
Kernel statistics(const AttentionBackwardSpec& spec, Target target) {
  Builder k(entry_name(spec), target, {kThreads});
  k.await_earlier_kernel();
  const BackwardInputs in{k, spec};
  const AttentionInputs& forward = in.forward;
  const Type type = spec.forward.type;
  const int width = value_dim(spec.forward);
  const View o = forward.of_queries(Strided(k, "result", type), width, View::Access::Read);

  const Val<u32> rank = k.block_x() * (kThreads / kLanesPerQuery) + k.thread_x() / kLanesPerQuery;
  const Val<u32> lane = k.thread_x() % kLanesPerQuery;
  const Vals<u32> place = unravel(rank, {forward.heads(), in.statistics.size(3)});
  const Val<bool> has_place = place[0] < forward.items();
  const Val<bool> is_query = has_place & (place[2] < forward.queries);
  const auto of_query = [&](const char* name, f32 otherwise) {
    const View array(k, name, Type::F32, {forward.items(), forward.heads(), forward.queries});
    return load_if(is_query, array.at(place).as<f32>(), otherwise);
  };
  const Val<f32> level = of_query("log_sum_exp", -INFINITY);
  auto sum = k.var<f32>(0.0F, "sum");
  for (int first = 0; first < width; first += kLanesPerQuery * kChunk) {
    const Val<u32> col = lane * kChunk + first;
    const auto chunk_of = [&](const View& array) {
      return load_floats(array.at(place).advanced(col, size_of(type)), type, kChunk,
                         is_query & (col < width));
    };
    const Vals<f32> results = chunk_of(o);
    const Vals<f32> slopes = chunk_of(forward.o);
    for (std::size_t e = 0; e < kChunk; ++e) sum = fma(results[e], slopes[e], sum);
  }
  sum = warp_reduce(Reduce::Sum, sum, kLanesPerQuery);
  if (spec.has_dlse) sum -= of_query("dlse", 0);

  const auto write = [&](BackwardInputs::Plane plane, Arg<f32> value) {
    store_if(has_place & (lane == 0), in.statistic(plane, place[0], place[1], place[2]), value);
  };
  const Val<f32> own = in.has_totals() ? level : level * -std::numbers::log2e_v<f32>;
  write(BackwardInputs::kLevel, select(level == -INFINITY, in.weightless_level(), own));
  write(BackwardInputs::kDelta, sum * forward.scale);
  if (in.has_totals()) write(BackwardInputs::kTotal, 0.0F);
  return k.finish([forward = spec.forward](const Call& call) {
    const AttentionSizes sizes = AttentionSizes::read(forward, call);
    const u32 places = blocks_in("attention", {sizes.items(), sizes.heads, padded(sizes.queries)});
    return Dim3{ceil_div(places, kThreads / kLanesPerQuery)};
  });
}

void append(Arguments& arguments, const AttentionOperand& operand) {
  arguments.emplace_back(operand.data);
  arguments.insert(arguments.end(), operand.strides.value().begin(), operand.strides.value().end());
}

}  // namespace

s64 AttentionBackwardCall::statistics_count() const {
  const s64 items = forward.query_offsets.address != 0 ? 1 : forward.batch;
  return items * forward.heads * BackwardInputs::kPlanes * padded(forward.queries);
}

std::vector<AttentionBackwardSpec> backward_passes(const AttentionSpec& spec,
                                                   const AttentionBackwardCall& call, bool adds,
                                                   Target target) {
  const CheckedCall checked(spec, call.forward);
  AttentionBackwardSpec each{checked.completing(spec), Pass::Statistics};
  check_spec(each.forward);
  each.forward.mask_pairs = false;
  std::vector passes{each};
  passes[0].has_dlse = call.dlse.address != 0;
  if (BackwardInputs::has_totals(each.forward)) passes.emplace_back(each).pass = Pass::Totals;

  each.adds = adds;
  // TMA would fetch what lies past a sequence's end, and a weight of 0 does not hide a NaN.
  each.wgmma = has_wgmma(spec.type, target) && !each.forward.packed && !each.forward.key_lengths &&
               checked.suits_tma(each.forward);
  const bool has_dk = call.dk.data.address != 0;
  const bool has_dv = call.dv.data.address != 0;
  const bool fit_together = spec.head_dim + value_dim(spec) <= 256;
  if (call.dq.data.address != 0) passes.emplace_back(each).pass = Pass::Q;
  if (has_dk) passes.emplace_back(each).pass = has_dv && fit_together ? Pass::KV : Pass::K;
  if (has_dv && passes.back().pass != Pass::KV) passes.emplace_back(each).pass = Pass::V;
  return passes;
}

Arguments arguments(const AttentionBackwardSpec& spec, const AttentionBackwardCall& call) {
  Arguments all = arguments(spec.forward, call.forward);
  all.emplace_back(call.statistics);
  if (spec.pass == Pass::Q) append(all, call.dq);
  if (spec.pass == Pass::K || spec.pass == Pass::KV) append(all, call.dk);
  if (spec.pass == Pass::V || spec.pass == Pass::KV) append(all, call.dv);
  if (spec.pass != Pass::Statistics) return all;
  append(all, call.o);
  all.emplace_back(call.log_sum_exp);
  if (spec.has_dlse) all.emplace_back(call.dlse);
  return all;
}

Kernel generate(const AttentionBackwardSpec& spec, Target target) {
  if (spec.pass == Pass::Statistics) return statistics(spec, target);
  return spec.wgmma ? differentiate_with_wgmma(spec, target)
                    : differentiate_with_warps(spec, target);
}

}  // namespace ptxgen::kernels
