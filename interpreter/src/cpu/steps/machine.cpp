// Questions about addresses, moves of 128 bits, timers, and hints.
#include "cpu/steps/addressing.hpp"
#include "cpu/steps/registers.hpp"
#include "cpu/steps/steps.hpp"

namespace ptxgen::cpu {
namespace {

using isa::Mod;
using isa::Op;

/// The rank of a block, within a shared address or the generic form of one.
constexpr u64 kRankBits = u64{0xff} << kSharedOffsetBits;

void test_space(const Step& step, Group& group, LaneMask lanes) {
  const Space wanted = step.instruction->modifiers.space();
  const bool is_own_only = wanted == Space::Shared && !step.has(Mod::SharedCluster);
  for (const unsigned lane : lanes) {
    const Pointer pointer = Pointer::generic(group.get(step.in[0], lane));
    // The parameters' window lies within the global one.
    const bool is_in =
        pointer.space == wanted || (pointer.space == Space::Param && wanted == Space::Global);
    group.set(step.out[0], lane,
              u64{is_in && (!is_own_only || pointer.block_rank() == group.block().placement.rank)});
  }
}

void map_address(const Step& step, Group& group, LaneMask lanes) {
  for (const unsigned lane : lanes) {
    const u64 rank = group.get(step.in[1], lane) << kSharedOffsetBits;
    group.set(step.out[0], lane, (group.get(step.in[0], lane) & ~kRankBits) | (rank & kRankBits));
  }
}

void get_rank(const Step& step, Group& group, LaneMask lanes) {
  for (const unsigned lane : lanes)
    group.set(step.out[0], lane, (group.get(step.in[0], lane) & kRankBits) >> kSharedOffsetBits);
}

void move_128_bits(const Step& step, Group& group, LaneMask lanes) {
  const u32 bytes = vector_bytes(step);
  for (const unsigned lane : lanes) {
    VectorBytes value;
    pack(group, step.in, lane, value.data(), bytes);
    unpack(group, step.out, lane, value.data(), bytes);
  }
}

void query_cancellation(const Step& step, Group& group, LaneMask lanes) {
  for (const unsigned lane : lanes) {
    const u64 answer = group.get(step.in[0], lane);
    for (std::size_t i = 0; i < step.out.size(); ++i)
      group.set(step.out[i], lane, isa::query_cancellation(step.instruction->modifiers, answer, i));
  }
}

/// A hint does nothing here. The only one with a result is a cache policy, which nothing reads.
void ignore(const Step& step, Group& group, LaneMask lanes) {
  if (step.out.empty()) return;
  for (const unsigned lane : lanes) group.set(step.out[0], lane, 0);
}

}  // namespace

void implement_machine(Step& step) {
  switch (step.operation.op) {
    case Op::Isspacep: step.action = test_space; break;
    case Op::Mapa: step.action = map_address; break;
    case Op::Getctarank: step.action = get_rank; break;
    case Op::ClusterQueryCancel: step.action = query_cancellation; break;
    case Op::Mov: step.action = move_128_bits; break;
    default: step.action = ignore;
  }
}

Step implicit_timer(Slot slot, isa::Special special) {
  Step step;
  step.is_implicit = true;
  step.out = {slot};
  step.number = static_cast<u32>(special);
  step.action = [](const Step& timer, Group& group, LaneMask) {
    group.fill(timer.out[0], time_of(static_cast<isa::Special>(timer.number), group.steps()));
  };
  return step;
}

}  // namespace ptxgen::cpu
