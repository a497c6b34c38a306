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

/// One parameter, named by a constant address. It is most of the work of a short block.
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

}  // namespace

void implement_memory(Step& step, const Simd& simd) {
  const bool reads = step.operation.op != isa::Op::St;
  const Type type = step.operation.type;
  const std::vector<Slot>& data = reads ? step.out : step.in;
  const auto is_row_of_words = [](Slot slot) { return slot.bits == 32 && !slot.uniform; };
  if (simd.gather_four != nullptr && size_of(type) == 4 && data.size() == 4 &&
      std::all_of(data.begin(), data.end(), is_row_of_words)) {
    step.action = reads ? move_four_words<Access::Read> : move_four_words<Access::Write>;
  } else if (reads && data.size() == 1 && step.addresses[0].space == Space::Param &&
             step.addresses[0].base.uniform) {
    step.action = for_size(type, []<class T>(T) -> Action { return load_parameter<T>; });
  } else {
    step.action =
        for_size(type, [reads]<class T>(T) -> Action { return reads ? load<T> : store<T>; });
  }
}

}  // namespace ptxgen::cpu
