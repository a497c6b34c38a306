// The accesses and fences by which threads synchronise, perhaps from different host threads.
#include "cpu/steps/atomics.hpp"

#include <atomic>
#include <mutex>

#include "cpu/inspect/sanitizer.hpp"
#include "cpu/steps/addressing.hpp"
#include "cpu/steps/registers.hpp"
#include "cpu/steps/steps.hpp"

namespace ptxgen::cpu {
namespace {

using isa::Mod;
using isa::Op;

/// Stands in for the atomic accesses of over 8 bytes that a host may lack.
std::mutex& lock_for(const std::byte* place) {
  static std::array<std::mutex, 64> locks;
  return locks[reinterpret_cast<u64>(place) / 32 % locks.size()];
}

template <class T>
std::atomic_ref<T> cell_at(std::byte* place) {
  return std::atomic_ref<T>(*reinterpret_cast<T*>(place));
}

/// Moves a whole vector at once, since programs keep a flag and its value in one.
void move_at_once(std::byte* place, std::byte* value, u32 bytes, Access access) {
  if (bytes > sizeof(u64)) {
    const std::scoped_lock lock(lock_for(place));
    access == Access::Read ? std::memcpy(value, place, bytes) : std::memcpy(place, value, bytes);
    return;
  }
  for_size(isa::untyped_of_size(static_cast<int>(bytes)), [&]<class T>(T bits) {
    if (access == Access::Read) {
      bits = cell_at<T>(place).load();
      std::memcpy(value, &bits, sizeof bits);
      return;
    }
    std::memcpy(&bits, value, sizeof bits);
    cell_at<T>(place).store(bits);
  });
}

/// Makes a strong access, and with the sanitizer its release or acquire, in one step. `move` is
/// given each lane and its place.
template <class Move>
void access_strongly(const Step& step, Group& group, LaneMask lanes, Access access, Move move) {
  Sanitizer* const sanitizer = group.sanitizer();
  const auto turn =
      sanitizer != nullptr ? sanitizer->take_turn(step) : std::unique_lock<std::mutex>();
  PerLane<std::byte*> places;
  locate(step, step.addresses[0], group, lanes, vector_bytes(step), access, places);
  for (const unsigned lane : lanes) move(lane, places[lane]);
  if (sanitizer != nullptr) sanitizer->synchronize(step, group, lanes, places);
}

void load(const Step& step, Group& group, LaneMask lanes) {
  const u32 bytes = vector_bytes(step);
  access_strongly(step, group, lanes, Access::Read, [&](unsigned lane, std::byte* from) {
    VectorBytes value;
    move_at_once(from, value.data(), bytes, Access::Read);
    unpack(group, step.out, lane, value.data(), bytes, step.operation.type);
  });
  group.note_poll();
}

void store(const Step& step, Group& group, LaneMask lanes) {
  const u32 bytes = vector_bytes(step);
  access_strongly(step, group, lanes, Access::Write, [&](unsigned lane, std::byte* to) {
    VectorBytes value;
    pack(group, step.in, lane, value.data(), bytes);
    move_at_once(to, value.data(), bytes, Access::Write);
  });
}

/// Returns the value before and the value after.
template <class T>
std::pair<T, T> update_cell(std::byte* place, const isa::Operation& operation, Space space, u64 b,
                            u64 c) {
  const std::atomic_ref<T> cell = cell_at<T>(place);
  for (T old = cell.load();;) {
    const auto fresh = static_cast<T>(isa::evaluate_atomic(operation, space, old, b, c));
    if (cell.compare_exchange_weak(old, fresh)) return {old, fresh};
  }
}

/// Updates one lane's elements, and says whether memory has changed.
template <class T>
bool update_elements(const Step& step, Group& group, unsigned lane, std::byte* place) {
  const Space space = Pointer::of(step.addresses[0], group, lane).space;
  const std::size_t count = step.operation.variant == Mod::Cas ? 1 : step.in.size();
  std::array<T, 8> old{};
  bool has_changed = false;
  for (std::size_t i = 0; i < count; ++i) {
    const auto [before, after] =
        update_cell<T>(place + i * sizeof(T), step.operation, space, group.get(step.in[i], lane),
                       group.get(step.in.back(), lane));
    old[i] = before;
    has_changed |= before != after;
  }
  for (std::size_t i = 0; i < step.out.size(); ++i) group.set(step.out[i], lane, old[i]);
  return has_changed;
}

bool exchange_128_bits(const Step& step, Group& group, unsigned lane, std::byte* place) {
  const std::span<const Slot> sources = step.in;
  std::array<std::byte, 16> expected, fresh, old;
  pack(group, sources.first(2), lane, expected.data(), 16);
  pack(group, sources.last(2), lane, fresh.data(), 16);
  const std::scoped_lock lock(lock_for(place));
  std::memcpy(old.data(), place, 16);
  const bool stores = step.operation.variant == Mod::Exch || old == expected;
  if (stores) std::memcpy(place, fresh.data(), 16);
  unpack(group, step.out, lane, old.data(), 16);
  return stores && old != fresh;
}

template <auto UpdateLane>
void update(const Step& step, Group& group, LaneMask lanes) {
  bool have_all_changed = true;
  access_strongly(step, group, lanes, Access::Write, [&](unsigned lane, std::byte* place) {
    have_all_changed &= UpdateLane(step, group, lane, place);
  });
  if (!step.out.empty() && !have_all_changed) group.note_poll();
}

void fence(const Step& step, Group& group, LaneMask lanes) {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  group.order_by(step, lanes);
}

/// Launches never overlap here, so only the sanitizer has anything to do.
void control_grids(const Step& step, Group& group, LaneMask lanes) {
  group.order_by(step, lanes);
  if (Sanitizer* sanitizer = group.sanitizer()) sanitizer->note_grid_control(step, group, lanes);
}

}  // namespace

void reduce_into(std::byte* to, const std::byte* from, std::size_t bytes,
                 const isa::Operation& operation, Space space) {
  for_size(operation.type, [&]<class T>(T element) {
    for (std::size_t i = 0; i < bytes; i += sizeof element) {
      std::memcpy(&element, from + i, sizeof element);
      update_cell<T>(to + i, operation, space, element, 0);
    }
  });
}

void implement_atomic(Step& step) {
  if (step.operation.op == Op::Ld || step.operation.op == Op::St) {
    step.action = step.operation.op == Op::Ld ? load : store;
  } else if (step.has(Mod::B128)) {
    step.action = update<exchange_128_bits>;
  } else {
    step.action = for_size(step.operation.type,
                           []<class T>(T) -> Action { return update<update_elements<T>>; });
  }
}

void implement_fence(Step& step) {
  step.action = step.operation.op == Op::Griddepcontrol ? control_grids : fence;
}

}  // namespace ptxgen::cpu
