// Exchanges among the lanes of a warp. Each reads all of its operands before it writes a result.
#include <utility>

#include "cpu/group.hpp"
#include "cpu/steps/steps.hpp"
#include "isa/exchanges.hpp"

namespace ptxgen::cpu {
namespace {

using isa::Mod;
using isa::Op;
using Parties = std::span<const Party>;

LaneMask everyone_at(Parties parties) {
  LaneMask present;
  for (const Party& party : parties) present |= party.lanes;
  return present;
}

/// The first operand of every lane at a meeting.
struct Offers {
  PerLane<u64> values{};
  LaneMask present;

  Offers(Parties parties, const Group& group) : present(everyone_at(parties)) {
    for (const auto& [step, lanes] : parties) {
      const Slot slot = step->in[0];
      for (const unsigned lane : lanes) values[lane] = group.get(slot, lane);
    }
  }
};

void shuffle(Parties parties, Group& group) {
  const Offers offers(parties, group);
  for (const auto& [step, lanes] : parties) {
    const Mod mode = step->operation.variant;
    const Slot distances = step->in[1];
    const Slot bounds = step->in[2];
    const Slot result = step->out[0];
    LaneMask in_range;
    for (const unsigned lane : lanes) {
      const unsigned own = lane % kWarpLanes;
      const isa::ShuffleSource source =
          isa::shuffle_source(mode, own, group.get(distances, lane), group.get(bounds, lane));
      group.words(result)[lane] = static_cast<u32>(offers.values[lane - own + source.lane]);
      if (source.is_in_range && step->out.size() > 1) in_range |= LaneMask::only(lane);
    }
    if (step->out.size() > 1) group.set_predicate(step->out[1], lanes, in_range);
  }
}

/// Votes, matches, reductions and elections.
void exchange(Parties parties, Group& group) {
  const Offers offers(parties, group);
  for (const auto& [step, lanes] : parties) {
    const bool is_common = step->operation.op == Op::Vote || step->operation.op == Op::Redux;
    isa::Exchanged result;
    unsigned answered = kWarps;
    for (const unsigned lane : lanes) {
      const unsigned own = lane % kWarpLanes;
      const unsigned warp = lane / kWarpLanes;
      if (std::exchange(answered, warp) != warp || !is_common) {
        result = isa::exchange(step->operation, own, &offers.values[lane - own],
                               offers.present.warp(warp));
      }
      group.set(step->out[0], lane, result.value);
      if (step->out.size() > 1) group.set(step->out[1], lane, u64{result.predicate});
    }
  }
}

void synchronize(Parties parties, Group& group) {
  if (validator::Order* order = group.order())
    order->sync_warp(group.share_of(everyone_at(parties)));
}

/// The forms without `.sync`, which take whatever lanes are there.
void exchange_at_once(const Step& step, Group& group, LaneMask lanes) {
  const Party party{&step, lanes};
  step.exchange({&party, 1}, group);
}

void active_mask(const Step& step, Group& group, LaneMask lanes) {
  for (const unsigned lane : lanes) group.set(step.out[0], lane, lanes.warp(lane / kWarpLanes));
}

}  // namespace

void implement_warp(Step& step) {
  switch (step.operation.op) {
    case Op::Activemask: step.action = active_mask; return;
    case Op::Bar:
    case Op::Barrier: step.flow = Step::Flow::Barrier; return;
    case Op::Shfl: step.exchange = shuffle; break;
    case Op::BarWarp: step.exchange = synchronize; break;
    default: step.exchange = exchange;
  }
  if (!step.has(Mod::Sync)) {
    step.action = exchange_at_once;
    return;
  }
  step.flow = Step::Flow::Members;
  step.members = step.in.back();
}

}  // namespace ptxgen::cpu
