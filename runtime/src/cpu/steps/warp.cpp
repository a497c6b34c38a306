// Exchanges among the lanes of a warp. Each reads all of its operands before it writes a result.
#include "cpu/group.hpp"
#include "cpu/steps/steps.hpp"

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
      const auto own = static_cast<int>(lane % kWarpLanes);
      const auto b = static_cast<int>(group.get(distances, lane) & 31);
      const auto c = static_cast<int>(group.get(bounds, lane) & 0x1f1f);
      const int segment = c >> 8;
      const int first = own & segment;
      const int limit = first | (c & 31 & ~segment);
      const int source = mode == Mod::Bfly   ? own ^ b
                         : mode == Mod::Up   ? own - b
                         : mode == Mod::Down ? own + b
                                             : first | (b & ~segment);
      const bool is_valid = mode == Mod::Up ? source >= limit : source <= limit;
      group.words(result)[lane] = static_cast<u32>(
          offers.values[is_valid ? lane / kWarpLanes * kWarpLanes + static_cast<unsigned>(source)
                                 : lane]);
      if (is_valid && step->out.size() > 1) in_range |= LaneMask::only(lane);
    }
    if (step->out.size() > 1) group.set_predicate(step->out[1], lanes, in_range);
  }
}

/// Gives each lane `result(operation, lane, values, peers)`, where the peers are those of its warp
/// that are at the meeting.
template <class Result>
void share(Parties parties, Group& group, Result result) {
  const Offers offers(parties, group);
  for (const auto& [step, lanes] : parties) {
    for (const unsigned lane : lanes) {
      group.set(step->out[0], lane,
                result(step->operation, lane, offers.values,
                       offers.present & LaneMask::of_warp(lane / kWarpLanes)));
    }
  }
}

u32 peers_with(u64 value, const PerLane<u64>& values, LaneMask peers) {
  u32 mask = 0;
  for (const unsigned peer : peers) mask |= u32{values[peer] == value} << peer % kWarpLanes;
  return mask;
}

void vote(Parties parties, Group& group) {
  share(parties, group,
        [](const isa::Operation& operation, unsigned lane, const PerLane<u64>& values,
           LaneMask peers) {
          const u32 ayes = peers_with(1, values, peers);
          const bool all = ayes == peers.warp(lane / kWarpLanes);
          switch (operation.variant) {
            case Mod::All: return u32{all};
            case Mod::Any: return u32{ayes != 0};
            case Mod::Uni: return u32{all || ayes == 0};
            default: return ayes;
          }
        });
}

void match_any(Parties parties, Group& group) {
  share(parties, group,
        [](const isa::Operation&, unsigned lane, const PerLane<u64>& values, LaneMask peers) {
          return peers_with(values[lane], values, peers);
        });
}

void match_all(Parties parties, Group& group) {
  const Offers offers(parties, group);
  for (const auto& [step, lanes] : parties) {
    for (const unsigned lane : lanes) {
      const LaneMask peers = offers.present & LaneMask::of_warp(lane / kWarpLanes);
      const u32 alike = peers_with(offers.values[lane], offers.values, peers);
      const bool are_all_alike = alike == peers.warp(lane / kWarpLanes);
      group.set(step->out[0], lane, are_all_alike ? alike : 0);
      if (step->out.size() > 1) group.set(step->out[1], lane, u64{are_all_alike});
    }
  }
}

void elect(Parties parties, Group& group) {
  const LaneMask present = everyone_at(parties);
  for (const auto& [step, lanes] : parties) {
    LaneMask leaders;
    for (unsigned warp = 0; warp < kWarps; ++warp) {
      const LaneMask voters = present & LaneMask::of_warp(warp);
      if (!voters) continue;
      leaders |= LaneMask::only(voters.lowest());
      for (const unsigned lane : lanes & voters)
        group.set(step->out[0], lane, voters.lowest() % kWarpLanes);
    }
    group.set_predicate(step->out[1], lanes, leaders);
  }
}

void synchronize(Parties parties, Group& group) {
  if (validator::Order* order = group.order()) order->sync_warp(group.share_of(everyone_at(parties)));
}

/// The forms without `.sync`, which take whatever lanes are there.
void exchange_at_once(const Step& step, Group& group, LaneMask lanes) {
  const Party party{&step, lanes};
  step.exchange({&party, 1}, group);
}

void reduce(Parties parties, Group& group) {
  share(parties, group,
        [](const isa::Operation& operation, unsigned lane, const PerLane<u64>& values,
           LaneMask peers) {
          u64 total = values[lane];
          for (const unsigned peer : peers - LaneMask::only(lane))
            total = isa::evaluate_atomic(operation, Space::Shared, total, values[peer], 0);
          return total;
        });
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
    case Op::Vote: step.exchange = vote; break;
    case Op::Match: step.exchange = step.has(Mod::All) ? match_all : match_any; break;
    case Op::Elect: step.exchange = elect; break;
    case Op::Redux: step.exchange = reduce; break;
    default: step.exchange = synchronize;
  }
  if (!step.has(Mod::Sync)) {
    step.action = exchange_at_once;
    return;
  }
  step.flow = Step::Flow::Members;
  step.members = step.in.back();
}

}  // namespace ptxgen::cpu
