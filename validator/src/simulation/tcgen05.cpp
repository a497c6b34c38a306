// Tensor memory. Its values are not followed: a load gives data.
#include "simulation/machine.hpp"

namespace ptxgen::validator {
namespace {

using isa::Op;
using isa::Purpose;
using End = Outcome::End;

}  // namespace

void Machine::weigh_misuse(const TensorMemory::Verdict& misuse, Taint taint) {
  using Kind = TensorMemory::Misuse::Kind;
  // A trial may skip the turn of a loop that was to write the accumulators.
  if (!misuse || misuse->kind == Kind::Unwritten) return;
  const u32 pc = misuse->party.site;
  const u32 other_pc = misuse->other.value_or(misuse->party).site;
  if (misuse->kind == Kind::NoPeer && !facts_.program.tuning(ir::Tuning::Kind::RequiredCluster)) {
    outcome_.strays_by_itself = true;
    return end(End::Blinded, pc);
  }
  // Data may be promised to give only addresses that are right.
  if ((taint & kData) != 0) return;
  report_words(words_for(*misuse, *steps_[pc].instruction, *steps_[other_pc].instruction), pc,
               other_pc, taint | doubts_);
  // What goes wrong after a failed allocation would only follow from it.
  if (misuse->kind <= Kind::Mismatched) end(End::Blinded, pc);
}

void Machine::manage_tensor_memory(Warp& warp, u32 pc, u32 lanes) {
  const Step& step = steps_[pc];
  const Lanes who{warp.index, lanes};
  const u32 lane = lowest_lane(lanes);
  const TensorMemory::Party party{pc, who.thread(lane)};
  const auto source = [&](std::size_t i) { return static_cast<u32>(get(warp, step.in[i], lane)); };
  const bool is_paired = step.has(isa::Mod::CtaGroup2);
  const Taint taint = taints_of(warp, step.in).of(lanes);
  order_.sync_warp(who);
  if (step.op() == Op::Tcgen05Relinquish) return tensor_memory_.relinquish(party);
  if ((taint & kData) != 0) return end(End::Blinded, pc);
  if (step.op() == Op::Tcgen05Dealloc)
    return weigh_misuse(tensor_memory_.free(party, source(0), source(1), is_paired), taint);

  u32 address = 0;
  weigh_misuse(tensor_memory_.allocate(party, source(0), is_paired, address), taint);
  const Places place = locate(warp, pc, step.addresses[0], 1U << lane, sizeof(u32), sizeof(u32));
  if (place.shared != 0) shared_.store(place.offsets[lane], sizeof(u32), {address, 0});
  touch(pc, {step.memory.writing, {warp.index}, nullptr, sizeof(u32), order_.now(warp.index)},
        place);
  order_.sync_warp(who);
  ++events_;
}

void Machine::use_tensor_memory(Warp& warp, u32 pc, u32 lanes) {
  const Step& step = steps_[pc];
  const Lanes who{warp.index, lanes};
  const u32 lane = lowest_lane(lanes);
  Places places;
  places.shared = 1U << lane;
  for (const Operand& operand : step.in) {
    const bool is_address = facts_.program.registers[operand.reg].type != Type::Pred;
    if (operand.purpose == Purpose::Control && is_address)
      places.taints |= value(warp, operand.reg).taints;
  }
  const Taint taint = places.taints.of(lanes);
  Footprint footprint =
      Footprint::of(*step.instruction, [&](std::size_t i) { return get(warp, step.in[i], lane); });
  for (const u32 other : EachLane{lanes}) {
    if (static_cast<u32>(get(warp, step.in[0], other) ^ get(warp, step.in[0], lane)) != 0)
      footprint.objection = kAddressesDiffer;
  }
  if (!footprint.objection.empty()) {
    if (!footprint.is_our_limit && (taint & kMadeUp) == 0) {
      report_words({rule::kInvalidOperand,
                    footprint.objection,
                    {},
                    "see the PTX manual's tables of tcgen05's descriptors and addresses"},
                   pc, pc);
    }
    return end(End::Blinded, pc);
  }

  const Queue queue = step.memory.reads_in;
  const Deed deed = tensor_memory_.issue(queue, who);
  weigh_misuse(tensor_memory_.use({pc, who.thread(lane)}, footprint, queue, deed), taint);
  for (const u32 rank : EachLane{footprint.ranks(warp.rank) & first_lanes(order_.blocks())}) {
    for (const SharedOperand& operand : footprint.operands) {
      operand.for_each_range([&](u32 offset, u32 bytes) {
        places.offsets[lane] = rank * kBlockStride + offset % (kBlockStride - bytes);
        touch(pc, {step.memory.reading, {warp.index}, nullptr, bytes, deed}, places);
      });
    }
  }
  if (is_needed(pc)) invent(warp, pc, lanes);
  outcome_.work += 4;
  ++events_;
}

void Machine::commit_tensor_ops(Warp& warp, u32 pc, u32 lane) {
  const Step& step = steps_[pc];
  const Lanes who{warp.index, 1U << lane};
  Places bell = locate(warp, pc, step.addresses[0], who.mask, sizeof(u64), sizeof(u64));
  const Operand* mask = step.operand(Purpose::CtaMask);
  const u32 ranks = mask != nullptr ? get(warp, *mask, lane) & 0xffff
                                    : 1U << bell.offsets[lane] / kBlockStride % kWarpLanes;
  if (bell.shared == 0 || ranks >> blocks_.size() != 0) {
    outcome_.strays_by_itself |= bell.shared != 0;
    return end(End::Blinded, pc);
  }
  for (const u32 rank : EachLane{ranks}) {
    bell.offsets[lane] = bell.offsets[lane] % kBlockStride + rank * kBlockStride;
    touch(pc, {kOnMbarrier, {warp.index}, nullptr, sizeof(u64), order_.now(warp.index)}, bell);
    MbarrierState* state = mbarrier_at(bell.offsets[lane]);
    if (state == nullptr) continue;
    guests_.note(rank, kOnMbarrier, state->object.transfer(), who, pc);
    state->object.release(step.memory, who);
    state->object.release_issued(Queue::TensorOps, who);
    state->object.arrive();
  }
  outcome_.work += warps_.size() / 2;
  ++events_;
}

}  // namespace ptxgen::validator
