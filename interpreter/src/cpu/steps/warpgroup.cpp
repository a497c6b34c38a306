// When a wgmma is issued and when it is computed: as late as it may be, at the wait that covers it.
#include <algorithm>
#include <map>
#include <set>

#include "cpu/inspect/sanitizer.hpp"
#include "cpu/steps/steps.hpp"
#include "cpu/steps/warpgroup_product.hpp"

namespace ptxgen::cpu {
namespace {

using isa::Op;
using validator::kWarpgroupWarps;

/// Past this many, a warp's oldest product finishes unasked.
constexpr std::size_t kMaxPending = 512;

using Counts = std::array<std::size_t, kWarps>;

/// Takes a product, and those after it that only add to the same sums.
Multiplier::Batch take_batch(Products& products, std::size_t first, std::size_t end) {
  Multiplier::Batch batch;
  const u32 sums = products[first].step->number;
  for (std::size_t i = first; i < end && (i == first || sums != 0); ++i) {
    Product& product = products[i];
    if (product.step->number != sums) continue;
    if (!batch.add(product)) break;
    product.is_computed = true;
  }
  return batch;
}

/// Computes the oldest products of each warp, so many of each.
void compute(Group& group, const Counts& counts) {
  Multiplier multiplier(group);
  const std::size_t most = *std::max_element(counts.begin(), counts.end());
  for (std::size_t i = 0; i < most; ++i) {
    for (unsigned warp = 0; warp < kWarps; ++warp) {
      Products& products = group.products(warp);
      if (i < counts[warp] && !products[i].is_computed)
        multiplier.compute(take_batch(products, i, counts[warp]));
    }
  }
}

void finish(Group& group, const Counts& counts) {
  if (counts == Counts{}) return;
  compute(group, counts);
  for (unsigned warp = 0; warp < kWarps; ++warp) {
    if (counts[warp] == 0) continue;
    Products& products = group.products(warp);
    products.erase(products.begin(), products.begin() + static_cast<std::ptrdiff_t>(counts[warp]));
    group.block().products_finished[group.warp_of(warp * kWarpLanes)] += counts[warp];
  }
  ++group.cluster().events;
}

void take_operands(const Step& step, const Group& group, Product& product) {
  const validator::MmaOperands& operands = product.operands =
      validator::MmaOperands(*step.instruction);
  const auto source = [&](std::size_t i) { return group.get(step.in[i], product.first_lane); };
  if (operands.registers_of_a == 0) product.a_descriptor = source(0);
  for (std::size_t i = 0; i < operands.registers_of_a; ++i) {
    std::copy_n(group.words(step.in[i]) + (step.in[i].uniform ? 0 : product.first_lane), kWarpLanes,
                &product.a[i * kWarpLanes]);
  }
  product.b_descriptor = source(operands.index_of_b());
  product.accumulates = source(operands.index_of_b() + 1) != 0;
}

void check_operands(const Product& product, Group& group, Sanitizer& sanitizer) {
  const Step& step = *product.step;
  const validator::Deed deed = sanitizer.begin_product(step, group);
  const auto check = [&](const SharedMatrix& matrix, u32 tile) {
    sanitizer.check_lines(step, group, deed, matrix.locate(tile));
  };
  const u32 warp = group.warp_of(0);
  for (u32 lower = 0; lower < 2 && product.a_descriptor; ++lower)
    check(SharedMatrix::a_of(product, group),
          validator::MmaOperands::first_tile_of_a(warp) + lower);
  // The four warps read the same B. If it is wide, each answers for a quarter: not the one that it
  // is likeliest to have written itself.
  const u32 tiles = product.operands.tiles_of_b;
  const u32 stride = tiles > kWarpgroupWarps ? kWarpgroupWarps : 1;
  for (u32 tile = (warp + 1) % stride; tile < tiles; tile += stride)
    check(SharedMatrix::b_of(product, group), tile);

  if (!sanitizer.has_padding()) return;
  for (u32 lower = 0; lower < 2 && product.a_descriptor; ++lower) {
    const SharedMatrix a = SharedMatrix::a_of(product, group);
    sanitizer.carry_tile(step, group, Doubts::Operand::A, lower,
                         a.locate(validator::MmaOperands::first_tile_of_a(warp) + lower),
                         a.is_transposed());
  }
  const SharedMatrix b = SharedMatrix::b_of(product, group);
  for (u32 tile = 0; tile < tiles; ++tile)
    sanitizer.carry_tile(step, group, Doubts::Operand::B, tile, b.locate(tile), b.is_transposed());
}

void check_in_step(const Step& step, Group& group, LaneMask lanes) {
  if (Sanitizer* sanitizer = group.sanitizer(); sanitizer != nullptr && lanes)
    sanitizer->check_in_step(step, group);
}

void issue(const Step& step, Group& group, LaneMask lanes) {
  check_in_step(step, group, lanes);
  Counts overdue{};
  for (unsigned warp = 0; warp < kWarps; ++warp) {
    if (lanes.warp(warp) == 0) continue;
    const unsigned lane = warp * kWarpLanes;
    if (round_up(group.warp_of(lane) + 1, kWarpgroupWarps) * kWarpLanes >
        group.job().block_threads())
      group.fault(step, lane, "this needs a whole warpgroup of 128 threads");
    Product& product = group.products(warp).emplace_back();
    product.step = &step;
    product.first_lane = lane;
    take_operands(step, group, product);
    if (Sanitizer* sanitizer = group.sanitizer()) check_operands(product, group, *sanitizer);
    overdue[warp] = group.products(warp).size() > kMaxPending ? 1 : 0;
  }
  finish(group, overdue);
}

void commit(const Step& step, Group& group, LaneMask lanes) {
  check_in_step(step, group, lanes);
  for (unsigned warp = 0; warp < kWarps; ++warp) {
    if (lanes.warp(warp) == 0) continue;
    for (Product& product : group.products(warp)) ++product.commits_since;
  }
  group.order_by(step, lanes);
}

void fence(const Step& step, Group& group, LaneMask lanes) {
  check_in_step(step, group, lanes);
  if (Sanitizer* sanitizer = group.sanitizer()) sanitizer->fence_mma_registers(group);
}

/// A product is the whole warpgroup's, so no warp passes until all four have done their shares.
LaneMask wait(const Step& step, Group& group, LaneMask lanes) {
  Counts due{};
  for (unsigned warp = 0; warp < kWarps; ++warp) {
    if (lanes.warp(warp) == 0) continue;
    for (const Product& product : group.products(warp))
      due[warp] += product.commits_since > step.number ? 1 : 0;
  }
  finish(group, due);

  const std::vector<u64>& finished = group.block().products_finished;
  for (unsigned warp = 0; warp < kWarps; ++warp) {
    if (lanes.warp(warp) == 0) continue;
    const u32 own = group.warp_of(warp * kWarpLanes);
    if (finished[own] == 0) continue;
    const auto first = finished.begin() + (own - own % kWarpgroupWarps);
    if (*std::min_element(first, first + kWarpgroupWarps) < finished[own])
      lanes -= LaneMask::of_warp(warp);
  }
  check_in_step(step, group, lanes);
  group.order_by(step, lanes);
  return lanes;
}

/// Compilers move accumulators that are in flight, and leave it to the assembler to see that the
/// two registers are one.
void compute_for_move(const Step& step, Group& group, LaneMask lanes) {
  Counts counts{};
  for (unsigned warp = 0; warp < kWarps; ++warp) {
    const Products& products = group.products(warp);
    const auto is_touched = [&](const Product& product) {
      return !product.is_computed &&
             (shares_slot(product.step->out, step.in) || shares_slot(product.step->out, step.out));
    };
    if (lanes.warp(warp) != 0 && std::any_of(products.begin(), products.end(), is_touched))
      counts[warp] = products.size();
  }
  if (counts != Counts{}) compute(group, counts);
}

}  // namespace

void implement_warpgroup(Step& step) {
  step.flow = Step::Flow::WholeWarp;
  switch (step.operation.op) {
    case Op::Wgmma: step.action = issue; break;
    case Op::WgmmaCommit: step.action = commit; break;
    case Op::WgmmaFence: step.action = fence; break;
    default: step.flow = Step::Flow::Waits; step.attempt = wait;
  }
}

void number_accumulators(std::span<Step> steps) {
  std::map<std::vector<u32>, u32> numbers;
  std::set<u32> taken;
  bool overlap = false;
  const auto is_product = [](const Step& step) { return step.operation.op == Op::Wgmma; };
  for (Step& step : steps) {
    if (!is_product(step)) continue;
    std::vector<u32> offsets;
    offsets.reserve(step.out.size());
    for (const Slot slot : step.out) offsets.push_back(slot.offset);
    const auto [set, is_new] = numbers.try_emplace(offsets, static_cast<u32>(numbers.size() + 1));
    step.number = set->second;
    for (const u32 offset : offsets) overlap |= is_new && !taken.insert(offset).second;
  }
  for (Step& step : steps) {
    if (overlap && is_product(step)) step.number = 0;
  }
}

Step implicit_products(const Step& move) {
  Step step;
  step.is_implicit = true;
  step.in = move.in;
  step.out = move.out;
  step.guard = move.guard;
  step.action = compute_for_move;
  return step;
}

}  // namespace ptxgen::cpu
