// One lane's registers as the bytes that they are in memory.
#pragma once

#include <utility>

#include "cpu/group.hpp"

namespace ptxgen::cpu {

/// Room for the widest vector.
using VectorBytes = std::array<std::byte, 32>;

/// The bytes of the instruction's type, times the length of its vector.
inline u32 vector_bytes(const Step& step) {
  return static_cast<u32>(size_of(step.operation.type) * step.instruction->modifiers.width());
}

/// Calls `work` with a count of bytes, as a constant if it is a common one, so that copies inline.
template <class Work>
void for_byte_count(u32 bytes, Work work) {
  switch (bytes) {
    case 2: return work(std::integral_constant<u32, 2>());
    case 4: return work(std::integral_constant<u32, 4>());
    case 8: return work(std::integral_constant<u32, 8>());
    case 16: return work(std::integral_constant<u32, 16>());
    default: return work(bytes);
  }
}

/// Fills `bytes` with an equal part of each register.
inline void pack(const Group& group, std::span<const Slot> registers, unsigned lane, std::byte* to,
                 u32 bytes) {
  const std::size_t part = bytes / registers.size();
  for (const Slot slot : registers) {
    const u64 value = group.get(slot, lane);
    std::memcpy(std::exchange(to, to + part), &value, part);
  }
}

/// The reverse. Each part is extended as one of `type` is.
inline void unpack(const Group& group, std::span<const Slot> registers, unsigned lane,
                   const std::byte* from, u32 bytes, Type type = Type::B64) {
  const std::size_t part = bytes / registers.size();
  for (const Slot slot : registers) {
    u64 value = 0;
    std::memcpy(&value, std::exchange(from, from + part), part);
    group.set(slot, lane, isa::extend(value, type));
  }
}

}  // namespace ptxgen::cpu
