// Plain loads and stores.
#include <algorithm>

#include "cpu/steps/addressing.hpp"
#include "cpu/steps/steps.hpp"

namespace ptxgen::cpu {
namespace {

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

/// One parameter, named by a constant address.
template <class T>
void load_parameter(const Step& step, Group& group, LaneMask lanes) {
  if (!lanes || lanes != group.live()) return load<T>(step, group, lanes);
  T value;
  std::memcpy(&value,
              locate_one(step, step.addresses[0], group, lanes.lowest(), sizeof value, sizeof value,
                         Access::Read),
              sizeof value);
  group.fill(step.out[0], isa::extend(value, step.operation.type));
}

template <class T>
void store(const Step& step, Group& group, LaneMask lanes) {
  PerLane<std::byte*> to;
  locate(step, step.addresses[0], group, lanes, static_cast<u32>(sizeof(T) * step.in.size()),
         Access::Write, to);
  // Lane by lane, so that of several lanes with one address, the last leaves its whole vector.
  std::array<Slot, 8> sources;
  const std::size_t count = step.in.size();
  std::copy(step.in.begin(), step.in.end(), sources.begin());
  for (const unsigned lane : lanes) {
    for (std::size_t i = 0; i < count; ++i) {
      const auto value = static_cast<T>(group.get(sources[i], lane));
      std::memcpy(to[lane] + i * sizeof value, &value, sizeof value);
    }
  }
}

/// Elements of the unsigned type T, for which there is a vector kernel.
template <Access Kind, class T>
void move_rows(const Step& step, Group& group, LaneMask lanes) {
  constexpr bool kReads = Kind == Access::Read;
  const std::vector<Slot>& slots = kReads ? step.out : step.in;
  Spread room;
  const Spread* spread = locate_densely(step, step.addresses[0], group, lanes,
                                        static_cast<u32>(sizeof(T) * slots.size()), Kind, room);
  if (spread == nullptr) return (kReads ? load<T> : store<T>)(step, group, lanes);
  std::array<u32*, 4> rows;
  for (std::size_t i = 0; i < slots.size(); ++i) rows[i] = group.words(slots[i]);
  step.move(rows.data(), *spread);
}

}  // namespace

void implement_memory(Step& step, const Simd& simd) {
  const bool reads = step.operation.op != isa::Op::St;
  const Type type = step.operation.type;
  const std::vector<Slot>& data = reads ? step.out : step.in;
  const auto is_row_of_words = [&](Slot slot) {
    return !slot.uniform &&
           (slot.bits == 8 * size_of(type) || (slot.bits == 32 && !is_signed(type)));
  };
  if (simd.find_move != nullptr && std::all_of(data.begin(), data.end(), is_row_of_words))
    step.move = simd.find_move(reads, size_of(type), data.size());

  if (reads && data.size() == 1 && step.addresses[0].space == Space::Param &&
      step.addresses[0].base.uniform) {
    step.action = for_size(type, []<class T>(T) -> Action { return load_parameter<T>; });
  } else if (step.move != nullptr) {
    step.action = for_size(type, [reads]<class T>(T) -> Action {
      return reads ? move_rows<Access::Read, T> : move_rows<Access::Write, T>;
    });
  } else {
    step.action =
        for_size(type, [reads]<class T>(T) -> Action { return reads ? load<T> : store<T>; });
  }
}

}  // namespace ptxgen::cpu
