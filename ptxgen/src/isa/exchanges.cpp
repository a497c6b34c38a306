#include "isa/exchanges.hpp"

#include <bit>

namespace ptxgen::isa {
namespace {

u32 lowest(u32 lanes) { return static_cast<u32>(std::countr_zero(lanes)); }

u32 lanes_with(u64 value, const u64* offers, u32 present) {
  u32 lanes = 0;
  for (u32 lane = 0; lane < kWarpSize; ++lane) lanes |= u32{offers[lane] == value} << lane;
  return lanes & present;
}

u32 vote(Mod kind, u32 ayes, u32 present) {
  switch (kind) {
    case Mod::All: return u32{ayes == present};
    case Mod::Any: return u32{ayes != 0};
    case Mod::Uni: return u32{ayes == present || ayes == 0};
    default: return ayes;
  }
}

}  // namespace

Exchanged exchange(const Operation& operation, u32 lane, const u64* offers, u32 present) {
  if (operation.op == Op::Elect) return {lowest(present), lane == lowest(present)};
  if (operation.op == Op::Vote)
    return {vote(operation.variant, lanes_with(1, offers, present), present)};
  if (operation.op == Op::Match) {
    const u32 alike = lanes_with(offers[lane], offers, present);
    return {operation.variant == Mod::All && alike != present ? 0 : alike, alike == present};
  }
  u64 total = offers[lane];
  // A lone lane's float still loses its sign to `.abs`.
  if (is_float(operation.type)) total = evaluate_atomic(operation, Space::Shared, total, total, 0);
  for (u32 others = present & ~(1U << lane); others != 0; others &= others - 1)
    total = evaluate_atomic(operation, Space::Shared, total, offers[lowest(others)], 0);
  return {total};
}

}  // namespace ptxgen::isa
