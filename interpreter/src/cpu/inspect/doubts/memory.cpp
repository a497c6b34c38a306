// How doubt comes from loads, and passes through local and shared memory and calls.
#include "cpu/inspect/doubts/doubts.hpp"
#include "cpu/steps/addressing.hpp"
#include "cpu/steps/registers.hpp"

namespace ptxgen::cpu {

using isa::Mod;
using isa::Op;
using validator::EachLane;

void Doubts::add(const Step& load, unsigned lane, u32 byte, const Doubt& doubt) {
  const Op op = load.operation.op;
  if (op == Op::Ld || op == Op::Ldu) {
    const auto part = static_cast<u32>(vector_bytes(load) / load.out.size());
    raise(load.out[byte / part], lane,
          isa::extend(doubt.bits << 8 * (byte % part), load.operation.type), doubt.cause);
  } else if (op == Op::Ldmatrix) {
    // The lane names a row of eight 16-bit elements, and four lanes hold each row of the result.
    auto [row, column] = std::pair(lane % 8, byte / 2);
    if (load.has(Mod::Trans)) std::swap(row, column);
    raise(load.out[lane / 8], 4 * row + column / 2, doubt.bits << 8 * (column % 2 * 2 + byte % 2),
          doubt.cause);
  } else {
    for (const Slot slot : load.out) raise(slot, lane, ~u64{0}, doubt.cause);
  }
}

Doubt Doubts::byte_of(Slot slot, unsigned lane, u32 byte) const {
  const Doubt whole = of(slot, lane);
  return {whole.bits >> 8 * byte & 0xff, whole.cause};
}

void Doubts::set_local(unsigned lane, u64 address, const Doubt& doubt) {
  if (doubt) {
    local_bytes_[{lane, address}] = doubt;
  } else {
    local_bytes_.erase({lane, address});
  }
}

void Doubts::load_locally(const Step& step, const Group& group, u32 lanes) {
  for (const u32 lane : EachLane{local_bytes_.empty() ? 0 : lanes}) {
    const Pointer pointer = Pointer::of(step.addresses[0], group, lane);
    if (pointer.space != Space::Local) continue;
    const auto end = local_bytes_.lower_bound({lane, pointer.at + vector_bytes(step)});
    for (auto each = local_bytes_.lower_bound({lane, pointer.at}); each != end; ++each)
      add(step, lane, static_cast<u32>(each->first.second - pointer.at), each->second);
  }
}

u32 Doubts::carry_store(const Step& step, const Group& group, u32 lanes) {
  const u32 bytes = vector_bytes(step);
  const auto part = static_cast<u32>(bytes / step.in.size());
  u32 doubtful = 0;
  for (const Slot slot : step.in) doubtful |= lanes_of(slot);
  u32 carried = 0;
  for (const u32 lane : EachLane{local_bytes_.empty() ? lanes & doubtful : lanes}) {
    const Pointer pointer = Pointer::of(step.addresses[0], group, lane);
    std::vector<Doubt> value(bytes);
    for (u32 i = 0; i < bytes; ++i) value[i] = byte_of(step.in[i / part], lane, i % part);
    const auto is_sure_or_unwritten = [](const Doubt& doubt) {
      return !doubt || doubt.cause->conflict.lack == validator::Conflict::Lack::Writer;
    };
    const bool is_padded = pointer.space == Space::Shared &&
                           std::all_of(value.begin(), value.end(), is_sure_or_unwritten) &&
                           std::any_of(value.begin(), value.end(),
                                       [](const Doubt& each) { return each.bits != 0xff; });
    if (pointer.space != Space::Local && !is_padded) continue;
    carried |= 1U << lane;
    for (u32 i = 0; i < bytes; ++i) {
      if (!is_padded) set_local(lane, pointer.at + i, value[i]);
      if (is_padded && value[i]) stored_.emplace_back(pointer.at + i, value[i]);
    }
  }
  return carried;
}

std::optional<Doubts::Use> Doubts::begin_jump(const Step& step, Group& group, u32 lanes) {
  const Code& code = group.code();
  for (const u32 lane : EachLane{lanes}) {
    const Routine* routine = nullptr;
    std::span<const Place> from;
    std::span<const Place> to;
    if (step.operation.op == Op::Ret) {
      const CallStack::Frame& frame = group.stack(lane).frames.back();
      routine = frame.routine;
      from = routine->results;
      to = code.calls[frame.call->number].results;
    } else {
      const CallSite& site = code.calls[step.number];
      if (auto use = find_use(step, {&site.callee, 1}, 1U << lane, kDecides)) return use;
      const auto found = code.routines.find(group.get(site.callee, lane));
      if (found == code.routines.end()) continue;
      routine = &found->second;
      from = site.arguments;
      to = routine->parameters;
    }
    // A recursive function's registers go to its stack, where they are not followed.
    const bool is_opaque = routine->builtin != Routine::Builtin::None || !routine->saved.empty();
    for (std::size_t i = 0; i < std::min(from.size(), to.size()); ++i) {
      Passing& passing = passing_.emplace_back(Passing{lane, to[i]});
      for (u32 byte = 0; byte < std::min(from[i].bytes, to[i].bytes); ++byte) {
        const Doubt& doubt = passing.bytes.emplace_back(byte_of(from[i], group, lane, byte));
        if (doubt && is_opaque) return Use{doubt.cause, &step, "is passed to a function"};
      }
    }
  }
  return std::nullopt;
}

Doubt Doubts::byte_of(const Place& place, const Group& group, unsigned lane, u32 byte) const {
  if (!place.frame_offset) return byte_of(place.slot, lane, byte);
  const auto found =
      local_bytes_.find({lane, group.get(place.slot, lane) + *place.frame_offset + byte});
  return found != local_bytes_.end() ? found->second : Doubt{};
}

void Doubts::finish_jump(const Group& group) {
  for (const auto& [lane, place, bytes] : std::exchange(passing_, {})) {
    if (!place.frame_offset) forget(place.slot, 1U << lane);
    for (u32 i = 0; i < bytes.size(); ++i) {
      if (place.frame_offset) {
        set_local(lane, group.get(place.slot, lane) + *place.frame_offset + i, bytes[i]);
      } else if (bytes[i]) {
        raise(place.slot, lane, bytes[i].bits << 8 * i, bytes[i].cause);
      }
    }
  }
}

}  // namespace ptxgen::cpu
