// Loads, stores, atomics, fences and asynchronous copies.
#include <fmt/format.h>

#include <algorithm>
#include <atomic>

#include "cpu/steps/addressing.hpp"
#include "cpu/steps/steps.hpp"

namespace ptxgen::cpu {
namespace {

using isa::Mod;
using isa::Op;

void fence() { std::atomic_thread_fence(std::memory_order_seq_cst); }

/// Elements of the unsigned type T, into registers of any width.
template <class T>
void load(const Step& step, Group& group, LaneMask lanes) {
  PerLane<std::byte*> from;
  locate(step, step.addresses[0], group, lanes, static_cast<u32>(sizeof(T) * step.out.size()),
         Access::Read, from);
  for (std::size_t i = 0; i < step.out.size(); ++i) {
    const Slot to = step.out[i];
    const auto read = [&](unsigned lane) {
      T value;
      std::memcpy(&value, from[lane] + i * sizeof value, sizeof value);
      return value;
    };
    if (sizeof(T) <= 4 && to.bits == 8 * sizeof(T)) {
      u32* words = group.words(to);
      for (const unsigned lane : lanes) words[lane] = static_cast<u32>(read(lane));
    } else {
      for (const unsigned lane : lanes)
        group.set(to, lane, isa::extend(read(lane), step.operation.type));
    }
  }
}

template <class T>
void store(const Step& step, Group& group, LaneMask lanes) {
  PerLane<std::byte*> to;
  locate(step, step.addresses[0], group, lanes, static_cast<u32>(sizeof(T) * step.in.size()),
         Access::Write, to);
  // Lane by lane, so that of several lanes with one address, the last leaves its whole vector.
  std::array<Slot, 4> sources;
  const std::size_t count = step.in.size();
  std::copy(step.in.begin(), step.in.end(), sources.begin());
  for (const unsigned lane : lanes) {
    for (std::size_t i = 0; i < count; ++i) {
      const auto value = static_cast<T>(group.get(sources[i], lane));
      std::memcpy(to[lane] + i * sizeof value, &value, sizeof value);
    }
  }
}

/// The 16-byte accesses that every fast kernel is made of.
template <Access Kind>
void move_four_words(const Step& step, Group& group, LaneMask lanes) {
  constexpr bool kReads = Kind == Access::Read;
  if (lanes != LaneMask::first(group.width()))
    return (kReads ? load<u32> : store<u32>)(step, group, lanes);
  PerLane<std::byte*> pointers;
  locate(step, step.addresses[0], group, lanes, 16, Kind, pointers);
  const std::vector<Slot>& slots = kReads ? step.out : step.in;
  const std::array<u32*, 4> rows{group.words(slots[0]), group.words(slots[1]),
                                 group.words(slots[2]), group.words(slots[3])};
  (kReads ? group.simd().gather_four : group.simd().scatter_four)(rows.data(), pointers.data(),
                                                                  group.width());
}

template <class Pick>
Action for_size(Type type, Pick pick) {
  const int size = size_of(type);
  return size == 1 ? pick(u8{}) : size == 2 ? pick(u16{}) : size == 4 ? pick(u32{}) : pick(u64{});
}

/// A load or store that another host thread may be watching, or spinning on.
template <Action Plain>
void ordered(const Step& step, Group& group, LaneMask lanes) {
  fence();
  Plain(step, group, lanes);
  fence();
  group.note_poll();
}

template <class T>
void update(const Step& step, Group& group, LaneMask lanes) {
  PerLane<std::byte*> at;
  locate(step, step.addresses[0], group, lanes, sizeof(T), Access::Write, at);
  for (const unsigned lane : lanes) {
    const Space space = space_of(step.addresses[0], group, lane);
    const u64 b = group.get(step.in.front(), lane);
    const u64 c = group.get(step.in.back(), lane);
    const std::atomic_ref<T> cell(*reinterpret_cast<T*>(at[lane]));
    T old = cell.load();
    while (!cell.compare_exchange_weak(
        old, static_cast<T>(isa::evaluate_atomic(step.operation, space, old, b, c)))) {
    }
    if (!step.out.empty()) group.set(step.out[0], lane, old);
  }
  if (!step.out.empty()) group.note_poll();
}

void start_copies(const Step& step, Group& group, LaneMask lanes) {
  const u32 bytes = step.number;
  AsyncCopies::Batch& batch = group.async_copies().start();
  batch.lanes = lanes;
  batch.bytes = bytes;
  batch.bytes_read.fill(static_cast<u8>(bytes));
  locate(step, step.addresses[0], group, lanes, bytes, Access::Write, batch.to);

  LaneMask whole = lanes;
  const Slot sizes = step.in.empty() ? Slot{} : step.in[0];
  const auto is_whole = [bytes](u32 size) { return size == bytes; };
  if (sizes &&
      (sizes.uniform || std::count_if(group.words(sizes), group.words(sizes) + group.width(),
                                      is_whole) != group.width())) {
    for (const unsigned lane : lanes) {
      const auto size = static_cast<u32>(group.get(sizes, lane));
      if (is_whole(size)) continue;
      if (size > bytes)
        group.fault(step, lane, fmt::format("it reads {} bytes for a copy of {}", size, bytes));
      whole -= LaneMask::only(lane);
      batch.bytes_read[lane] = static_cast<u8>(size);
    }
  }
  locate(step, step.addresses[1], group, whole, bytes, Access::Read, batch.from);
  for (const unsigned lane : lanes - whole) {
    const u32 size = batch.bytes_read[lane];
    if (size != 0)
      batch.from[lane] =
          locate_one(step, step.addresses[1], group, lane, size, bytes, Access::Read);
  }
}

Action load_or_store(const Step& step, const Simd& simd) {
  const bool reads = step.operation.op == Op::Ld;
  const Type type = step.operation.type;
  if (step.instruction->modifiers.pick(
          {Mod::Volatile, Mod::Relaxed, Mod::Acquire, Mod::Release, Mod::Cv}) != Mod::None) {
    return for_size(type, [reads]<class T>(T) -> Action {
      return reads ? ordered<load<T>> : ordered<store<T>>;
    });
  }
  const std::vector<Slot>& data = reads ? step.out : step.in;
  const auto is_row_of_words = [](Slot slot) { return slot.bits == 32 && !slot.uniform; };
  if (simd.gather_four != nullptr && size_of(type) == 4 &&
      std::count_if(data.begin(), data.end(), is_row_of_words) == 4) {
    return reads ? move_four_words<Access::Read> : move_four_words<Access::Write>;
  }
  return for_size(type, [reads]<class T>(T) -> Action { return reads ? load<T> : store<T>; });
}

}  // namespace

void implement_memory(Step& step, const Simd& simd) {
  switch (step.operation.op) {
    case Op::Ld:
    case Op::St: step.action = load_or_store(step, simd); break;
    case Op::Atom:
    case Op::Red:
      step.action = for_size(step.operation.type, []<class T>(T) -> Action { return update<T>; });
      break;
    case Op::CpAsync: step.action = start_copies; break;
    case Op::CpAsyncCommit:
      step.action = [](const Step&, Group& group, LaneMask lanes) {
        group.async_copies().commit(lanes);
      };
      break;
    case Op::CpAsyncWait:
      step.action = [](const Step& wait, Group& group, LaneMask lanes) {
        group.async_copies().wait(lanes, wait.number);
      };
      break;
    case Op::CpAsyncWaitAll:
      step.action = [](const Step&, Group& group, LaneMask lanes) {
        group.async_copies().commit(lanes);
        group.async_copies().wait(lanes, 0);
      };
      break;
    default: step.action = [](const Step&, Group&, LaneMask) { fence(); };
  }
}

}  // namespace ptxgen::cpu
