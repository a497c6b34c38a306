// Mbarriers, and asynchronous copies.
#include <fmt/format.h>

#include <algorithm>

#include "simulation/address_map.hpp"
#include "simulation/machine.hpp"

namespace ptxgen::validator {
namespace {

using isa::Mod;
using isa::Op;
using isa::Purpose;

constexpr u32 kMbarrierBytes = 8;
/// A bulk copy's addresses and size are multiples of this, so it moves at least that much.
constexpr u32 kBulkUnit = 16;
constexpr u32 kTensorAlignment = 128;
/// So many of a cluster's attempts to cancel another succeed, and its loop has one turn more.
constexpr u32 kCancellations = 2;

bool is_tensor_copy(const Step& step) { return step.address(Purpose::TensorMap) != nullptr; }

}  // namespace

Machine::MbarrierState* Machine::mbarrier_at(u32 offset) {
  const auto found = mbarriers_.find(offset);
  return found != mbarriers_.end() ? &found->second : nullptr;
}

Machine::Progress Machine::use_mbarrier(Warp& warp, u32 pc, u32 lanes) {
  const Step& step = steps_[pc];
  const Places places = locate(warp, pc, step.addresses[0], lanes, kMbarrierBytes, kMbarrierBytes);
  // What depends on an mbarrier that is not there cannot be judged.
  if (places.shared != lanes) end(Outcome::End::Blinded, pc);
  if (step.op() == Op::MbarrierInval || has_ended_) return Progress::Goes;
  const bool initializes = step.op() == Op::MbarrierInit;
  const bool polls = step.op() == Op::MbarrierTestWait || step.op() == Op::MbarrierTryWait;

  Access access{step.memory.writing,
                {warp.index},
                nullptr,
                kMbarrierBytes,
                order_.issue(step.memory.writes_in, {warp.index, lanes})};
  for (const u32 lane : EachLane{initializes ? lanes : 0}) {
    const u64 count = get(warp, step.in[0], lane) & kLow32;
    access.unchanged |= u32{shared_.store(places.offsets[lane], kMbarrierBytes, {count, kData})}
                        << lane;
  }
  touch(pc, access, places);

  bool has_failed = false;
  while (lanes != 0) {
    const u32 offset = places.offsets[lowest_lane(lanes)];
    u32 alike = 0;
    for (const u32 lane : EachLane{lanes}) alike |= u32{places.offsets[lane] == offset} << lane;
    lanes &= ~alike;
    if (initializes) {
      const auto count = static_cast<u32>(get(warp, step.in[0], lowest_lane(alike)));
      mbarriers_.insert_or_assign(offset, MbarrierState{Mbarrier(count, offset / kBlockStride,
                                                                 offset % kBlockStride, &order_)});
    } else if (polls) {
      has_failed |= !poll_mbarrier(warp, pc, alike, offset);
    } else if (MbarrierState* state = mbarrier_at(offset)) {
      count_at_mbarrier(warp, pc, alike, *state);
    }
    // Each mbarrier has a place in the clocks.
    outcome_.work += warps_.size() / 2 + mbarriers_.size() / 256;
  }
  if (!has_failed) ++events_;
  return has_failed ? Progress::Yields : Progress::Goes;
}

void Machine::count_at_mbarrier(Warp& warp, u32 pc, u32 lanes, MbarrierState& state) {
  const Step& step = steps_[pc];
  Mbarrier& mbarrier = state.object;
  const bool arrives = step.memory.counting.arrives;
  if (arrives) mbarrier.release(step.memory, {warp.index, lanes});
  if (step.op() == Op::CpAsyncMbarrierArrive)
    mbarrier.release_issued(Queue::Copies, {warp.index, lanes});
  for (const u32 lane : EachLane{lanes}) {
    const u64 phase = mbarrier.phase();
    const u32 count = step.in.empty() ? 1 : static_cast<u32>(get(warp, step.in[0], lane));
    mbarrier.add({step.memory, count});
    // Bytes from a parameter must agree with other parameters, and none at all prove nothing.
    if (step.memory.counting.expects_bytes &&
        (value(warp, step.in[0].reg).taints.of(1U << lane) & kParameter) != 0) {
      doubts_ |= kMadeUpBytes;
      if (count == 0 && !outcome_.trial.is_plain()) end(Outcome::End::Rejected, pc);
    }
    // Without .noinc, the arrival of the copies only makes up for one that is added now.
    if (step.has(Mod::Noinc)) mbarrier.arrive();
    if (arrives && is_needed(pc)) value(warp, step.out[0]).set(lane, phase, 0);
    if (mbarrier.phase() != phase && !state.copies.empty()) {
      report_bytes(state.copies.front(), "this copy's mbarrier is never told to expect its bytes");
      state.copies.clear();
    }
  }
}

/// A warp that has not learnt of a phase's end could have looked just before it. Every other warp
/// does so once, since some code runs only after a first look has failed.
bool Machine::comes_too_early(const Warp& warp, u32 lanes, MbarrierState& state) {
  const u64 phase = state.object.phase();
  const Deed current = state.object.transfer();
  const auto knows = [&](u32 lane) {
    return order_.precedes(current.first, current.time - 1, Lanes{warp.index}.thread(lane));
  };
  return (warp.index + outcome_.trial.seed) % 2 == 0 && phase != 0 && !knows(lowest_lane(lanes)) &&
         std::exchange(state.missed[warp.index], phase) != phase;
}

/// Returns whether the lanes may go on without letting others run first.
bool Machine::poll_mbarrier(Warp& warp, u32 pc, u32 lanes, u32 offset) {
  const Step& step = steps_[pc];
  MbarrierState* state = mbarrier_at(offset);
  const bool is_early = state != nullptr && comes_too_early(warp, lanes, *state);
  u32 passed = 0;
  for (const u32 lane : EachLane{lanes}) {
    const u64 awaited = get(warp, step.in[0], lane);
    const bool passes = state != nullptr && !is_early &&
                        (step.has(Mod::Parity) ? state->object.has_passed_parity(awaited)
                                               : state->object.phase() > awaited);
    if (is_needed(pc)) value(warp, step.out[0]).set(lane, u64{passes}, 0);
    passed |= u32{passes} << lane;
  }
  if (passed != 0) state->object.acquire(step.memory, {warp.index, passed});
  if (passed == lanes || is_early) return true;
  warp.polled_step = pc;
  warp.polled_offset = offset;
  return false;
}

void Machine::copy_async(Warp& warp, u32 pc, u32 lanes) {
  const Step& step = steps_[pc];
  const auto bytes = static_cast<u32>(get(warp, *step.operand(Purpose::Size), 0));
  u32 reading = lanes;
  if (const Operand* ignores = step.operand(Purpose::IgnoreSource))
    reading &= ~predicate(warp, *ignores);
  if (const Operand* size = step.operand(Purpose::SourceSize)) {
    for (const u32 lane : EachLane{lanes})
      reading &= ~(u32{(get(warp, *size, lane) & kLow32) == 0} << lane);
  }
  const Places to = locate(warp, pc, step.addresses[0], lanes, bytes, bytes);
  const Places from = locate(warp, pc, step.addresses[1], reading, bytes, bytes);
  Access access{step.memory.writing,
                {warp.index},
                nullptr,
                bytes,
                order_.issue(step.memory.writes_in, {warp.index, lanes})};
  for (const u32 lane : EachLane{to.shared}) {
    if (!is_needed(pc)) {
      shared_.store_unknown(to.offsets[lane], bytes);
      continue;
    }
    bool is_same = true;
    for (u32 i = 0; i < bytes; i += 4) {
      const u64 word = has_lane(reading, lane)
                           ? inputs_.datum(from.addresses[lane] + i, setting_.slice.needs[pc])
                           : 0;
      is_same &= shared_.store(to.offsets[lane] + i, 4, {word, kData});
    }
    access.unchanged |= u32{is_same} << lane;
  }
  touch(pc, access, to);
  measure_traffic(warp, pc, to, bytes);
}

/// A tensor store is known to read all of a static array only if no copy starts within the array.
u32 Machine::tensor_store_bytes(const Step& step) const {
  const auto symbol_of = [&](const Address& address) -> const Register* {
    const Register* reg = facts_.graph.initial(facts_.graph.source_of(address.base.node));
    const bool is_start =
        reg != nullptr && reg->kind == Register::Kind::Symbol && reg->value + address.offset == 0;
    return is_start ? reg : nullptr;
  };
  const Register* symbol = symbol_of(*step.address(Purpose::Source));
  if (symbol == nullptr) return kBulkUnit;
  for (const Step& other : steps_) {
    for (const Address& address : other.addresses) {
      const bool is_bulk =
          includes(other.effects, isa::Effect::Asynchronous) && other.op() != Op::CpAsync;
      if ((is_bulk || address.base.purpose == Purpose::Mbarrier) &&
          facts_.provenance(address.base).object == symbol->index && symbol_of(address) == nullptr)
        return kBulkUnit;
    }
  }
  return std::max(static_cast<u32>(facts_.program.objects[symbol->index].variable->bytes()),
                  kBulkUnit);
}

void Machine::copy_bulk(Warp& warp, u32 pc, u32 lane) {
  const Step& step = steps_[pc];
  const Operand* size = step.operand(Purpose::Size);
  const Address* source = step.address(Purpose::Source);
  const bool is_store = step.op() == Op::StAsync || step.op() == Op::RedAsync;
  u32 bytes = size != nullptr ? static_cast<u32>(get(warp, *size, lane)) : kBulkUnit;
  if (is_store)
    bytes = static_cast<u32>(size_of(step.operation.type) * step.instruction->modifiers.width());
  if (is_tensor_copy(step) && source != nullptr) {
    bytes = tensor_store_bytes(step);
    outcome_.work += steps_.size() / 16;
  }
  ++events_;

  const Address* target = step.address(Purpose::Mbarrier);
  if (source != nullptr && source->space == Space::Shared) {
    // A copy to another block is over when that block says so, which is not followed here.
    const Access access{step.memory.reading,
                        {warp.index},
                        nullptr,
                        bytes,
                        order_.issue(step.memory.reads_in, {warp.index, 1U << lane})};
    touch(pc, access,
          locate_range(warp, pc, *source, lane, bytes,
                       is_tensor_copy(step) ? kTensorAlignment : kBulkUnit));
  }
  for (const Address& address : step.addresses) {
    if (address.space == Space::Global) locate(warp, pc, address, 1U << lane, bytes, kBulkUnit);
  }
  if (target != nullptr) deliver(warp, pc, lane, bytes);
}

Machine::Places Machine::locate_range(Warp& warp, u32 pc, const Address& address, u32 lane,
                                      u32 bytes, u32 alignment) {
  const Operand* size = steps_[pc].operand(Purpose::Size);
  return locate(warp, pc, address, 1U << lane, bytes, alignment,
                size != nullptr ? value(warp, size->reg).taints : Taints{});
}

/// Writes a copy's bytes to each block that it goes to, and tells that block's mbarrier.
void Machine::deliver(Warp& warp, u32 pc, u32 lane, u32 bytes) {
  const Step& step = steps_[pc];
  const Address* map = step.address(Purpose::TensorMap);
  const u64 map_address = map != nullptr ? get(warp, map->base, lane) + map->offset : 0;
  if (const auto known = setting_.box_bytes.find(map_address);
      map != nullptr && known != setting_.box_bytes.end())
    bytes = known->second;
  Places to = locate_range(warp, pc, step.addresses[0], lane, bytes,
                           map != nullptr ? kTensorAlignment : std::min(bytes, kBulkUnit));
  Places bell = locate(warp, pc, *step.address(Purpose::Mbarrier), 1U << lane, kMbarrierBytes,
                       kMbarrierBytes);
  const Operand* mask = step.operand(Purpose::CtaMask);
  const bool is_paired = step.has(Mod::CtaGroup2);
  const u32 bell_rank = bell.offsets[lane] / kBlockStride;
  u32 ranks = 1U << (is_paired ? to.offsets[lane] / kBlockStride : bell_rank) % kWarpLanes;
  if (mask != nullptr) ranks = get(warp, *mask, lane) & 0xffff;
  if (step.has(Mod::MulticastToAll)) ranks = first_lanes(order_.blocks());
  if (to.shared == 0 || bell.shared == 0 || ranks >> blocks_.size() != 0) {
    outcome_.strays_by_itself |= to.shared != 0 && bell.shared != 0;
    return end(Outcome::End::Blinded, pc);
  }

  const bool cancels = step.op() == Op::ClusterTryCancel;
  cancellations_ += cancels ? 1 : 0;
  for (const u32 rank : EachLane{ranks}) {
    to.offsets[lane] = to.offsets[lane] % kBlockStride + rank * kBlockStride;
    bell.offsets[lane] = bell.offsets[lane] % kBlockStride +
                         (is_paired ? in_pair_of(rank, bell_rank) : rank) * kBlockStride;
    if (bell.offsets[lane] / kBlockStride >= blocks_.size()) return end(Outcome::End::Blinded, pc);
    touch(pc, {kOnMbarrier, {warp.index}, nullptr, kMbarrierBytes, order_.now(warp.index)}, bell);
    MbarrierState* state = mbarrier_at(bell.offsets[lane]);
    if (state == nullptr) continue;
    touch(pc, {step.memory.writing, {warp.index}, nullptr, bytes, state->object.transfer()}, to);
    if (step.memory.releases) state->object.release(step.memory, {warp.index, 1U << lane});
    shared_.store_unknown(to.offsets[lane], bytes);
    if (cancels) {
      std::optional<Dim3> taken;
      if (cancellations_ <= kCancellations)
        taken = {cancellations_ * setting_.shape.cluster.x, 0, 0};
      shared_.store(to.offsets[lane], sizeof(u64), {isa::cancellation_of(taken), kBlockIndex});
    }
    if (map == nullptr) {
      state->object.complete_bytes(bytes);
      continue;
    }
    const u32 offset = to.offsets[lane] % kBlockStride;
    const auto room = static_cast<u32>(bounds_of(object_at(offset)).end - offset);
    outcome_.work += state->copies.size() / 64;
    state->copies.push_back(
        {pc, Lanes{warp.index}.thread(lane), map_address, offset, room, events_});
  }
}

/// When nothing else can run, the oldest phase that only awaits tensor copies is given all the
/// bytes that it expects. No more copies can be on their way to it by then.
bool Machine::land_tensor_copies() {
  MbarrierState* oldest = nullptr;
  for (auto& [offset, state] : mbarriers_) {
    if (!state.copies.empty() && state.object.pending_arrivals() == 0 &&
        (oldest == nullptr || state.copies[0].sequence < oldest->copies[0].sequence))
      oldest = &state;
  }
  outcome_.work += mbarriers_.size() / 4;
  if (oldest == nullptr) return false;
  infer_box_bytes(*oldest);
  oldest->copies.clear();
  oldest->object.complete_bytes(oldest->object.pending_bytes());
  return true;
}

void Machine::infer_box_bytes(const MbarrierState& state) {
  // A copy cannot reach past its array, or into the next copy of the same phase.
  std::vector<Unsized> copies = state.copies;
  s64 room = 0;
  for (Unsized& copy : copies) {
    for (const Unsized& other : copies) {
      if (other.offset > copy.offset) copy.room = std::min(copy.room, other.offset - copy.offset);
    }
    room += copy.room;
  }
  // Bytes that come from a parameter say nothing of the boxes.
  if ((doubts_ & kMadeUpBytes) != 0) return;
  const s64 expected = state.object.pending_bytes();
  if (expected > room || expected < kBulkUnit * std::ssize(copies) || expected % kBulkUnit != 0) {
    return report_bytes(
        copies.front(),
        fmt::format("this copy's mbarrier expects {} bytes, which tensor copies into {} bytes "
                    "of shared memory cannot deliver",
                    expected, room));
  }
  const bool share_a_map = std::all_of(
      copies.begin(), copies.end(), [&](const Unsized& copy) { return copy.map == copies[0].map; });
  if (!share_a_map && expected != room) return;
  for (const Unsized& copy : copies) {
    const auto bytes = share_a_map ? static_cast<u32>(expected / std::ssize(copies)) : copy.room;
    // A map that is rewritten as the kernel runs keeps the smallest box that it was seen with.
    u32& known = setting_.box_bytes.try_emplace(copy.map, bytes).first->second;
    known = std::min({known, bytes, copy.room});
  }
}

}  // namespace ptxgen::validator
