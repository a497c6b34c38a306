// Loads, stores and atomics: where they land, and whether they may.
#include <fmt/format.h>

#include "simulation/address_map.hpp"
#include "simulation/machine.hpp"
#include "traffic.hpp"

namespace ptxgen::validator {
namespace {

using isa::Mod;
using isa::Op;

/// Of each thread's local memory, only this much is kept; the rest reads as unknown data.
constexpr u64 kLocalBytes = 8192;
/// A site is a step's number above the taint of its addresses.
constexpr u32 kSiteShift = 5;

u32 element_bytes(const Step& step) { return static_cast<u32>(size_of(step.operation.type)); }

}  // namespace

Machine::Range Machine::bounds_of(u32 object) const {
  if (object == kNone)
    return {0, static_cast<s64>(facts_.program.dynamic_shared_offset + shared_limit_ +
                                kReservedSharedBytes)};
  const Object& array = facts_.program.objects[object];
  const u64 bytes =
      array.variable->is_dynamic_shared()
          ? std::min(setting_.dynamic_shared_bytes.value_or(shared_limit_), shared_limit_)
          : array.variable->bytes();
  return {static_cast<s64>(array.offset), static_cast<s64>(array.offset + bytes)};
}

/// The shared array that begins last at or before an offset, or kNone.
u32 Machine::object_at(u64 offset) const {
  const std::vector<Object>& objects = facts_.program.objects;
  u32 found = kNone;
  for (u32 i = 0; i < objects.size(); ++i) {
    if (objects[i].space() == Space::Shared && objects[i].offset <= offset &&
        (found == kNone || objects[i].offset > objects[found].offset))
      found = i;
  }
  return found;
}

/// Gives the lanes their shared offsets, and drops those outside the array that they were meant
/// for.
void Machine::check_bounds(Warp& warp, u32 pc, const Address& address, Places& places, u32 bytes) {
  const Provenance& origin = facts_.provenance(address.base);
  const bool knows_array = origin.has_one_object() && !origin.is_unknown &&
                           facts_.program.objects[origin.object].space() == Space::Shared;
  u32 object = knows_array ? origin.object : kNone;
  Range range = knows_array || origin.object == kNone ? bounds_of(object) : Range{};
  if (knows_array) outcome_.touched_objects.insert(object);
  bool has_strayed = false;
  for (const u32 lane : EachLane{places.shared}) {
    const auto whole = static_cast<u32>(places.addresses[lane]);
    // An address just below a block's memory is still of that block.
    u32 named_rank = (whole + (1U << (kRankShift - 1))) >> kRankShift;
    if (named_rank >= blocks_.size()) named_rank = warp.rank;
    const s64 offset = static_cast<s32>(whole - (named_rank << kRankShift));
    if (!knows_array && origin.object != kNone && !range.holds(offset, bytes)) {
      object = object_at(static_cast<u64>(offset));
      outcome_.work += facts_.program.objects.size() / 256;
      range = bounds_of(object);
      outcome_.touched_objects.insert(object);
    }
    places.offsets[lane] = (address.reaches_cluster ? named_rank : warp.rank) * kBlockStride +
                           static_cast<u32>(offset);
    if (range.holds(offset, bytes)) continue;

    places.shared &= ~(1U << lane);
    if (std::exchange(has_strayed, true)) continue;
    const auto [overrun, is_new] =
        outcome_.overruns.try_emplace(pc, Outcome::Overrun{warp.index, offset});
    if (Outcome::Overrun& known = overrun->second;
        !is_new && known.warp == warp.index && offset >= known.furthest)
      known = {warp.index, offset, offset == known.furthest};
    outcome_.overrun_objects.insert(object);
    if ((places.taints.of(1U << lane) & kMadeUp) != 0) continue;
    outcome_.strays_by_itself = true;
    outcome_.first_stray =
        std::min(outcome_.first_stray, Lanes{warp.index % warps_per_block_}.thread(lane));
    report_stray(pc, Lanes{warp.index}.thread(lane), object, offset - range.first, bytes);
  }
}

Machine::Places Machine::locate(Warp& warp, u32 pc, const Address& address, u32 lanes, u32 bytes,
                                u32 alignment, const Taints& of_extent) {
  const Register& reg = facts_.program.registers[address.base.reg];
  const Value& base = value(warp, address.base.reg);
  const Space named = reg.kind == Register::Kind::Symbol ? facts_.program.objects[reg.index].space()
                                                         : address.space;
  Places places;
  places.taints = base.taints;
  places.taints |= of_extent;
  for (const u32 lane : EachLane{lanes}) {
    const u64 written = base.bits[lane] + address.offset;
    const Space space = named == Space::Generic ? space_at(written) : named;
    const u64 at = places.addresses[lane] = space == Space::Global ? written : written & kLow32;
    const u32 bit = 1U << lane;
    if (space == Space::Shared) {
      places.shared |= bit;
    } else if (space == Space::Local) {
      const u64 kept = has_stack_ ? kLocalBytes : std::min(facts_.program.local_bytes, kLocalBytes);
      places.offsets[lane] = static_cast<u32>(lane * kept + at);
      if (at + bytes <= kept) places.local |= bit;
    } else if (space != Space::Const) {
      (space == Space::Param ? places.parameter : places.global) |= bit;
    }
  }
  outcome_.taints_seen |= places.taints.of(places.shared);
  if (places.shared != 0) check_bounds(warp, pc, address, places, bytes);
  outcome_.work += 2;
  if (alignment > 1) check_alignment(warp, pc, places, alignment);
  return places;
}

void Machine::check_alignment(Warp& warp, u32 pc, const Places& places, u32 alignment) {
  const u32 lanes = places.shared | places.local | places.global;
  if (lanes == 0) return;
  const u32 first = lowest_lane(lanes);
  const auto excess = [&](u32 lane) { return places.addresses[lane] & (alignment - 1); };
  const auto buffer = [&](u32 lane) { return buffer_at(places.addresses[lane]); };
  const auto report = [&](u32 lane, Taint taint) {
    report_misalignment(pc, Lanes{warp.index}.thread(lane), excess(lane), alignment, taint);
  };
  const Taint taint = places.taints.of(lanes) & (kParameter | kData);
  if ((taint & kData) != 0 || (taint != 0 && !outcome_.trial.is_round())) return;
  // Lanes that disagree among themselves cannot all be right, whatever they add to.
  for (const u32 lane : EachLane{lanes}) {
    if (buffer(lane) != buffer(first)) return;
    if (excess(lane) != excess(first)) return report(excess(lane) != 0 ? lane : first, taint);
  }
  if (taint != 0) return;
  const bool is_variable =
      !has_lane(places.global, first) || buffer(first) <= facts_.program.objects.size();
  if (is_variable) {
    if (excess(first) != 0 && (buffer(first) != 0 || !has_lane(places.global, first)))
      report(first, 0);
    return;
  }
  // A pointer parameter may itself be at any remainder, but only at one.
  Residue& known = residues_[buffer(first)];
  const Residue needed{alignment, excess(first), {pc, Lanes{warp.index}.thread(first)}};
  const u64 common = std::min(known.modulus, needed.modulus);
  if (known.remainder % common != needed.remainder % common) {
    const Residue& odd = needed.remainder % common != 0 ? needed : known;
    report_misalignment(odd.witness.step, odd.witness.thread, odd.remainder,
                        static_cast<u32>(odd.modulus), 0);
  } else if (needed.modulus > known.modulus) {
    known = needed;
  }
}

void Machine::touch(u32 pc, Access access, const Places& places) {
  access.lanes.mask = places.shared;
  if (places.shared == 0) return;
  Taint taint = places.taints.of(places.shared);
  Visits& visits = warps_[access.lanes.warp].visits[pc];
  if (const u32 offset = places.offsets[lowest_lane(places.shared)];
      offset > visits.highest_offset) {
    visits.highest_offset = offset;
    // Bulk copies, products and mbarriers go round rings, never along a thread's own row.
    const Op op = steps_[pc].op();
    const bool may_run_on =
        op == Op::Ld || op == Op::St || op == Op::Atom || op == Op::Red || op == Op::CpAsync;
    if (may_run_on && visits.count > 1 && outcome_.is_limited_by_inputs) taint |= kStretched;
  }
  // An asynchronous instruction's guest is its data, not the thread that rings the mbarrier.
  const bool rings =
      access.manner == kOnMbarrier && includes(steps_[pc].effects, isa::Effect::Asynchronous);
  if (!rings && (blocks_.size() > 1 || access.manner.proxy == Proxy::Bulk)) {
    for (const u32 lane : EachLane{places.shared}) {
      guests_.note(places.offsets[lane] / kBlockStride, access.manner, access.deed,
                   {access.lanes.warp, 1U << lane}, pc);
    }
  }
  access.offsets = places.offsets.data();
  access.site = pc << kSiteShift | taint;
  if (access.manner.kind == AccessKind::Read) {
    for (const u32 lane : EachLane{places.shared})
      shared_.note_read(places.offsets[lane], access.bytes, taint);
  }
  outcome_.work += 1 + u64{count_lanes(places.shared)} * ceil_div(access.bytes, 8U) / 4;
  conflicts_.clear();
  note_access(pc, access, taint, shadow_.touch(order_, access, conflicts_));
  if (!conflicts_.empty()) weigh_conflict(pc, access, conflicts_.front(), taint);
}

/// Whether a step is part of a tally whose keys cannot be meant to be distinct, if only because
/// there are more updates than bins.
bool Machine::expects_repeats(u32 pc, u32 offset) const {
  const auto tally = setting_.slice.tallies.find(pc);
  if (tally == setting_.slice.tallies.end()) return false;
  if (tally->second.expects_repeats || outcome_.trial.probe == Trial::Probe::SameData) return true;
  const u32 object = object_at(offset % kBlockStride);
  s64 tallied = 0;
  for (const Warp& warp : warps_) {
    const auto own = warp.tallied_bytes.find(object);
    if (warp.rank == offset / kBlockStride && own != warp.tallied_bytes.end())
      tallied += own->second;
  }
  const auto [first, end] = bounds_of(object);
  return tallied > end - first;
}

/// Reports a conflict, unless a promise about the data would rule it out.
void Machine::weigh_conflict(u32 pc, const Access& access, Conflict conflict, Taint taint) {
  // Cooperative groups count on the order of a warp's accesses to reserved shared memory.
  if (conflict.place % kBlockStride >= facts_.program.dynamic_shared_offset + shared_limit_) return;
  const auto earlier = static_cast<Taint>(conflict.earlier.site % (1U << kSiteShift));
  conflict.earlier.site >>= kSiteShift;
  conflict.later.site = pc;
  const bool are_both_from_data = (earlier & taint & kData) != 0;
  taint |= earlier;
  if (are_both_from_data && setting_.slice.tallies.contains(conflict.earlier.site) &&
      expects_repeats(pc, static_cast<u32>(conflict.place)))
    return report_conflict(conflict, taint & kMadeUp, Suspicion::Cause::RepeatedKey);

  // Other data that indexes shared memory may be promised to be distinct, or to keep to a warp's
  // own part. So it only shows a race with a fixed address, and where not even a warp is ordered.
  const bool is_one_warp = conflict.earlier.thread / kWarpLanes == access.lanes.warp;
  if ((taint & kData) != 0 && (are_both_from_data || !is_one_warp)) return;
  // Data may also be promised to pick a single writer, as a search of a sorted table does.
  if (conflict.earlier.site == pc &&
      has_lane(warps_[access.lanes.warp].steered_by_data, conflict.later.thread % kWarpLanes) &&
      !order_.is_asynchronous(access.deed.first))
    return;
  // If one thread's loop has run into another's part, whatever follows may be due to that.
  doubts_ |= taint & kStretched;
  report_conflict(conflict, taint | doubts_, Suspicion::Cause::Other);
}

void Machine::access_memory(Warp& warp, u32 pc, u32 lanes) {
  const Step& step = steps_[pc];
  const isa::Modifiers& modifiers = step.instruction->modifiers;
  const u32 bytes = element_bytes(step) * static_cast<u32>(modifiers.width());
  const Places places = locate(warp, pc, step.addresses[0], lanes, bytes, bytes);
  MemoryEffects effects = step.memory;
  if (setting_.slice.first_guesses.contains(pc)) effects.treat_as_guess();
  if (setting_.slice.split_updates.contains(step.instruction)) effects.treat_as_split_update();
  Access access{.manner = effects.manner(step.op() != Op::Ld && step.op() != Op::Ldu, !has_fence_),
                .lanes = {warp.index},
                .bytes = bytes,
                .deed = order_.now(warp.index)};
  const AccessKind kind = access.manner.kind;
  if (step.op() == Op::St) {
    access.unchanged = store(warp, pc, places);
    if (places.shared != 0 && setting_.slice.tallies.contains(pc)) {
      const u32 object = object_at(places.offsets[lowest_lane(places.shared)] % kBlockStride);
      warp.tallied_bytes[object] += s64{bytes} * count_lanes(places.shared);
    }
  } else if (kind == AccessKind::AtomicUpdate) {
    update(warp, pc, places, lanes);
  } else if (is_needed(pc)) {
    load(warp, pc, places, lanes);
  }
  if (writes(kind)) {
    for (const u32 lane : EachLane{places.shared | places.global}) warp.trails[lane].store = pc;
  }
  touch(pc, access, places);
  if (is_atomic(kind)) synchronize_through(warp, step, places);
  if (kind != AccessKind::AtomicUpdate) measure_traffic(warp, pc, places, bytes);
}

void Machine::load(Warp& warp, u32 pc, const Places& places, u32 lanes) {
  const Step& step = steps_[pc];
  const Type type = step.operation.type;
  const u32 bytes = element_bytes(step);
  const Slice::Need need = is_float(type) ? Slice::Need::Float : setting_.slice.needs[pc];
  // What other blocks may be changing is new at every look, and the same for every warp's nth.
  const bool may_change = step.op() == Op::Atom ||
                          step.instruction->modifiers.pick(
                              {Mod::Volatile, Mod::Relaxed, Mod::Acquire, Mod::Cv}) != Mod::None;
  for (const u32 lane : EachLane{lanes}) {
    const Taint of_address = places.taints.of(1U << lane) & (kParameter | kBlockIndex | kData);
    for (u32 i = 0; i < step.out.size(); ++i) {
      const u64 at = places.addresses[lane] + u64{i} * bytes;
      std::optional<Memory::Word> word;
      if (has_lane(places.parameter, lane)) {
        word = {inputs_.parameter(at, type), inputs_.is_pointer(at) ? kPointer : kParameter};
      } else if (has_lane(places.shared | places.local, lane)) {
        const Memory& memory = has_lane(places.shared, lane) ? shared_ : warp.local;
        word = memory.load(places.offsets[lane] + i * bytes, std::min(bytes, 8U));
      }
      if (!word) {
        u64 key = may_change && has_lane(places.global, lane) ? mix(at, warp.visits[pc].count) : at;
        if (step.op() == Op::Atom) key = mix(key, Lanes{warp.index}.thread(lane));
        // A loop that spins on high bits gets some, now and then.
        const bool is_spinning = may_change && warp.visits[pc].count % 8 == 0;
        const Slice::Need wanted = is_spinning ? Slice::Need::Float : need;
        const bool is_own = setting_.slice.dependences[pc].on_own_data;
        word = {is_own ? inputs_.own_datum(key, wanted) : inputs_.datum(key, wanted), kData};
      }
      value(warp, step.out[i]).set(lane, isa::extend(word->bits, type), word->taint | of_address);
    }
  }
  for (const u32 reg : step.out) value(warp, reg).find_uniformity();
  outcome_.work += 4 * step.out.size();
}

/// Returns the lanes that changed nothing.
u32 Machine::store(Warp& warp, u32 pc, const Places& places) {
  const Step& step = steps_[pc];
  const u32 bytes = element_bytes(step);
  const auto count = static_cast<u32>(step.instruction->modifiers.width());
  u32 unchanged = 0;
  for (const u32 lane : EachLane{places.shared | places.local}) {
    Memory& memory = has_lane(places.shared, lane) ? shared_ : warp.local;
    if (!is_needed(pc) || bytes > 8) {
      memory.store_unknown(places.offsets[lane], bytes * count);
      continue;
    }
    // What a reader gets depends on where this was put, too.
    const Taint of_address = places.taints.of(1U << lane);
    bool is_same = true;
    for (u32 i = 0; i < count; ++i) {
      const Value& data = value(warp, step.in[i].reg);
      const Taint taint = data.taints.of(1U << lane) | of_address;
      is_same &= memory.store(places.offsets[lane] + i * bytes, bytes, {data.bits[lane], taint});
    }
    unchanged |= u32{is_same} << lane;
  }
  return unchanged;
}

/// `st.bulk`.
void Machine::clear_range(Warp& warp, u32 pc, u32 lane) {
  const Step& step = steps_[pc];
  const Operand& size = *step.operand(isa::Purpose::Size);
  const u64 asked = isa::extend(get(warp, size, lane), facts_.program.registers[size.reg].type);
  const auto bytes = static_cast<u32>(std::min(asked, kLow32));
  const Places place = locate_range(warp, pc, step.addresses[0], lane, bytes, sizeof(u64));
  bool is_same = true;
  for (u32 at = 0; at < bytes && place.shared != 0; at += sizeof(u64))
    is_same &= shared_.store(place.offsets[lane] + at, sizeof(u64), {0, 0});
  warp.trails[lane].store = pc;
  touch(pc,
        {.manner = step.memory.writing,
         .lanes = {warp.index},
         .bytes = bytes,
         .deed = order_.now(warp.index),
         .unchanged = u32{is_same} << lane},
        place);
}

void Machine::move_stack(Warp& warp, u32 pc, u32 lanes) {
  const Step& step = steps_[pc];
  for (const u32 lane : EachLane{lanes}) {
    u64& top = warp.stack_top[lane];
    if (step.op() == Op::Stackrestore) {
      top = get(warp, step.in[0], lane) & kLow32;
      continue;
    }
    const bool allocates = step.op() == Op::Alloca;
    const u64 alignment = step.in.size() > 1 ? get(warp, step.in[1], lane) & kLow32 : 0;
    if (allocates) top = round_up(top, std::max<u64>(alignment, 8));
    if (is_needed(pc)) value(warp, step.out[0]).set(lane, top, 0);
    if (allocates) top += get(warp, step.in[0], lane) & kLow32;
  }
}

void Machine::update(Warp& warp, u32 pc, const Places& places, u32 lanes) {
  const Step& step = steps_[pc];
  const u32 bytes = element_bytes(step);
  for (const u32 lane : EachLane{lanes}) {
    const bool is_shared = has_lane(places.shared, lane);
    if (!is_needed(pc) || bytes > 8) {
      if (is_shared) shared_.store_unknown(places.offsets[lane], bytes);
      continue;
    }
    const u64 b = get(warp, step.in[0], lane);
    const u64 c = step.operation.variant == Mod::Cas ? get(warp, step.in[1], lane) : 0;
    if (!step.out.empty()) load(warp, pc, places, 1U << lane);
    if (!is_shared) continue;
    // The order of the lanes is made up, and so therefore is every result.
    const u64 old = shared_.load(places.offsets[lane], bytes).value_or(Memory::Word{0, kData}).bits;
    const u64 fresh = isa::evaluate_atomic(step.operation, Space::Shared, old, b, c);
    shared_.store(places.offsets[lane], bytes, {fresh, kData});
  }
}

void Machine::synchronize_through(Warp& warp, const Step& step, const Places& places) {
  if (!has_fence_ && !step.memory.acquires && !step.memory.releases && flags_.is_empty()) return;
  const Lanes lanes{warp.index, places.shared | places.global};
  const u32 bytes = element_bytes(step) * static_cast<u32>(step.instruction->modifiers.width());
  for (u32 word = 0; word < bytes; word += sizeof(u32)) {
    PerLane<u64> flags;
    for (const u32 lane : EachLane{lanes.mask}) {
      flags[lane] = has_lane(places.shared, lane) ? places.offsets[lane] : places.addresses[lane];
      flags[lane] += word;
    }
    flags_.access(step.memory, lanes, flags.data(), false);
  }
  outcome_.work += warps_.size() * count_lanes(lanes.mask);
}

void Machine::measure_traffic(Warp& warp, u32 pc, const Places& places, u32 bytes) {
  // Strides that are no round number say nothing of real launches.
  if (warp.index != 0 || warp.visits[pc].count != 1 || !outcome_.trial.is_round() ||
      (places.taints.of(places.shared | places.global) & kData) != 0)
    return;
  if (const Cost passes = bank_passes(places.offsets.data(), places.shared, bytes);
      passes.actual > passes.least) {
    note(rule::kBankConflict, pc,
         fmt::format("a warp needs {} passes through the banks here, where {} would do",
                     passes.actual, passes.least));
  }
  const Cost moved = sector_bytes(places.addresses.data(), places.global, bytes);
  if (moved.actual >= 4 * moved.least && moved.actual >= 8 * kSectorBytes) {
    note(rule::kUncoalescedAccess, pc,
         fmt::format("a warp moves {} bytes of global memory here, to use {}", moved.actual,
                     moved.least));
  }
}

}  // namespace ptxgen::validator
