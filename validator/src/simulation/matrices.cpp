// The tensor cores' use of memory. A warp makes these accesses as a whole, so its lanes are
// ordered with one another across each.
#include <algorithm>

#include "simulation/address_map.hpp"
#include "simulation/descriptor.hpp"
#include "simulation/machine.hpp"

namespace ptxgen::validator {
namespace {

using isa::Mod;
using isa::Op;
using Kind = Access::Kind;

constexpr u32 kTileRows = 8;
constexpr u32 kRowBytes = 16;
constexpr u32 kWarpgroupWarps = 4;

}  // namespace

/// `ldmatrix` and `stmatrix`. Four lanes hold each row, and transposing only rearranges that, so
/// it is left out: a transposed store is still the same where it was the same.
void Machine::move_tiles(Warp& warp, u32 pc, u32 lanes) {
  const Step& step = steps_[pc];
  const auto tiles = static_cast<u32>(step.instruction->modifiers.width());
  const Places rows = locate(warp, pc, step.addresses[0], lanes & first_lanes(tiles * kTileRows),
                             kRowBytes, kRowBytes);
  const bool loads = step.op() == Op::Ldmatrix;
  order_.sync_warp({warp.index, lanes});
  Access access{
      loads ? Kind::Read : Kind::Write, {warp.index}, nullptr, kRowBytes, order_.now(warp.index)};
  if (loads && is_needed(pc)) invent(warp, pc, lanes);
  for (const u32 row : EachLane{rows.shared}) {
    if (!is_needed(pc)) {
      if (!loads) shared_.store_unknown(rows.offsets[row], kRowBytes);
      continue;
    }
    Value& tile = value(warp, loads ? step.out[row / kTileRows] : step.in[row / kTileRows].reg);
    bool is_same = true;
    for (u32 i = 0; i < 4; ++i) {
      const u32 lane = row % kTileRows * 4 + i;
      const u32 offset = rows.offsets[row] + 4 * i;
      if (!loads) {
        is_same &= shared_.store(offset, 4, {tile.bits[lane], kData});
      } else if (const std::optional<Memory::Word> word = shared_.load(offset, 4)) {
        tile.set(lane, word->bits, kData);
      }
    }
    access.unchanged |= u32{is_same} << row;
  }
  touch(pc, access, rows);
  order_.sync_warp({warp.index, lanes});
  measure_traffic(warp, pc, rows, kRowBytes);
}

/// `wmma.load` and `wmma.store`, with a lane standing for each row or column in memory.
void Machine::move_matrix(Warp& warp, u32 pc, u32 lanes) {
  const Step& step = steps_[pc];
  const isa::Modifiers& modifiers = step.instruction->modifiers;
  const auto [m, n, k] = modifiers.shape();
  auto lines = static_cast<u32>(step.op() == Op::WmmaLoadB ? k : m);
  auto length = static_cast<u32>(step.op() == Op::WmmaLoadA ? k : n);
  if (step.has(Mod::Col)) std::swap(lines, length);
  const auto bits = static_cast<u32>(isa::bits_in(modifiers.format()));
  const u32 bytes = length * bits / 8;
  const u32 first = lowest_lane(lanes);
  const Operand* stride = step.operand(isa::Purpose::Stride);
  const u64 pitch = stride != nullptr ? (get(warp, *stride, first) & kLow32) * bits / 8 : bytes;
  const bool loads = step.op() != Op::WmmaStore;

  order_.sync_warp({warp.index, lanes});
  Address line = step.addresses[0];
  for (u32 i = 0; i < lines; ++i, line.offset += pitch) {
    const Places place = locate(warp, pc, line, 1U << first, bytes, kRowBytes,
                                stride != nullptr ? value(warp, stride->reg).taints : Taints{});
    if (!loads && place.shared != 0) shared_.store_unknown(place.offsets[first], bytes);
    touch(pc,
          {loads ? Kind::Read : Kind::Write, {warp.index}, nullptr, bytes, order_.now(warp.index)},
          place);
  }
  order_.sync_warp({warp.index, lanes});
  if (loads && is_needed(pc)) invent(warp, pc, lanes);
}

void Machine::multiply(Warp& warp, u32 pc, u32 lanes) {
  const Step& step = steps_[pc];
  const std::vector<ir::Operand>& written = step.instruction->operands;
  const bool has_a_in_memory = written[1].shape == ir::Operand::Shape::Scalar;
  const std::size_t b_index = step.out.size() + written[1].atoms().size();
  const bool may_transpose = step.instruction->modifiers.shape().k == 16;
  const auto is_transposed = [&](std::size_t from_end) {
    return may_transpose && written[written.size() - from_end].atom.value != 0;
  };

  order_.sync_warp({warp.index, lanes});
  const Access access{
      Kind::Read, {warp.index}, nullptr, kRowBytes, order_.issue(Queue::Products, warp.index)};
  const auto read = [&](const Operand& operand, u32 first_row, u32 rows, bool is_mn_major) {
    const MatrixDescriptor descriptor(get(warp, operand, lowest_lane(lanes)));
    Places places;
    places.taints = value(warp, operand.reg).taints;

    for (u32 chunk = 0; chunk < 2 * rows; ++chunk) {
      const u32 offset = is_mn_major
                             ? descriptor.mn_major_chunk(first_row + chunk / 16 * 8, chunk % 16)
                             : descriptor.k_major_chunk(first_row + chunk / 2, chunk % 2);
      const u32 lane = chunk % kWarpLanes;
      places.offsets[lane] = warp.rank * kBlockStride + offset % kBlockStride;
      places.shared |= lanes & 1U << lane;
      if (lane + 1 < kWarpLanes && chunk + 1 < 2 * rows) continue;
      touch(pc, access, places);
      places.shared = 0;
    }
  };
  constexpr u32 kRowsPerWarp = 16;
  if (has_a_in_memory)
    read(step.in[b_index - 1], warp.index % kWarpgroupWarps * kRowsPerWarp, kRowsPerWarp,
         is_transposed(2));
  read(step.in[b_index], 0, static_cast<u32>(step.instruction->modifiers.shape().n),
       is_transposed(1));

  for (const u32 reg : step.out) warp.products[reg] = {access.deed.time, pc};
  if (is_needed(pc)) invent(warp, pc, lanes);
  ++events_;
}

bool Machine::wait_for_products(Warp& warp, u32 pc, u32 lanes) {
  const u32 first = warp.index - warp.index % kWarpgroupWarps;
  for (u32 other = first; other < std::min<std::size_t>(first + kWarpgroupWarps, warps_.size());
       ++other) {
    if (warps_[other].live != 0 &&
        order_.issued(Queue::Products, other) < order_.issued(Queue::Products, warp.index))
      return false;
  }
  order_.wait(Queue::Products, {warp.index, lanes},
              static_cast<u32>(get(warp, steps_[pc].in[0], 0)));
  return true;
}

/// A move of an accumulator is no use of it: compilers emit those where paths join, and the
/// assembler removes them. The copy is as unfinished as the original.
void Machine::watch_accumulators(Warp& warp, u32 pc, u32 lanes) {
  const Step& step = steps_[pc];
  if (step.op() == Op::Wgmma) return;
  const Time finished = order_.finished(Queue::Products, warp.index, lowest_lane(lanes));
  std::pair<Time, u32> latest{0, kNone};
  for (const Operand& operand : step.in) {
    const std::pair<Time, u32>& product = warp.products[operand.reg];
    if (product.first > finished && !step.is_move())
      report_early_use(pc, product.second, operand.reg);
    if (step.is_move()) latest = std::max(latest, product);
  }
  for (const u32 reg : step.out) warp.products[reg] = latest;
}

}  // namespace ptxgen::validator
