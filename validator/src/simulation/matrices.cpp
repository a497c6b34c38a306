// The tensor cores' use of memory. A warp makes these accesses as a whole, so its lanes are
// ordered with one another across each.
#include <algorithm>

#include "ordering/mma_operands.hpp"
#include "simulation/address_map.hpp"
#include "simulation/machine.hpp"

namespace ptxgen::validator {
namespace {

using isa::Mod;
using isa::Op;

constexpr u32 kTileRows = 8;
constexpr u32 kRowBytes = 16;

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
      step.memory.manner(!loads), {warp.index}, nullptr, kRowBytes, order_.now(warp.index)};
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
    touch(pc, {step.memory.manner(!loads), {warp.index}, nullptr, bytes, order_.now(warp.index)},
          place);
  }
  order_.sync_warp({warp.index, lanes});
  if (loads && is_needed(pc)) invent(warp, pc, lanes);
}

void Machine::multiply(Warp& warp, u32 pc, u32 lanes) {
  const Step& step = steps_[pc];
  const MmaOperands operands(*step.instruction);
  const std::span<const Operand> sources = std::span(step.in).subspan(step.out.size());
  order_.sync_warp({warp.index, lanes});
  const Access access{step.memory.reading,
                      {warp.index},
                      nullptr,
                      kRowBytes,
                      order_.issue(step.memory.reads_in, {warp.index, lanes})};
  // A lane stands for each line of two tiles.
  const auto read = [&](const Operand& operand, bool is_transposed, u32 first, u32 end) {
    const MatrixDescriptor descriptor(get(warp, operand, lowest_lane(lanes)), is_transposed);
    Places places;
    places.taints = value(warp, operand.reg).taints;
    u32 lane = 0;
    for (u32 tile = first; tile < end; ++tile) {
      for (const u32 offset : descriptor.lines_of(tile))
        places.offsets[lane++] = warp.rank * kBlockStride + offset % kBlockStride;
      if (lane < kWarpLanes && tile + 1 < end) continue;
      places.shared = lanes & first_lanes(std::exchange(lane, 0));
      touch(pc, access, places);
    }
  };
  if (const u32 first = MmaOperands::first_tile_of_a(warp.index); operands.registers_of_a == 0)
    read(sources[0], operands.transposes_a, first, first + 2);
  read(sources[operands.index_of_b()], operands.transposes_b, 0, operands.tiles_of_b);

  if (is_needed(pc)) invent(warp, pc, lanes);
  ++events_;
}

bool Machine::has_warpgroup_issued(const Warp& warp) const {
  const u32 first = warp.index - warp.index % kWarpgroupWarps;
  for (u32 other = first; other < std::min<std::size_t>(first + kWarpgroupWarps, warps_.size());
       ++other) {
    if (warps_[other].live != 0 &&
        order_.issued(Queue::Mmas, other) < order_.issued(Queue::Mmas, warp.index))
      return false;
  }
  return true;
}

void Machine::watch_mma_registers(Warp& warp, u32 pc, u32 lanes) {
  const RegisterUse& use = setting_.slice.mma_uses[pc];
  const auto hazard = warp.mma_registers.use(use, pc, order_, {warp.index, lanes});
  if (!hazard) return;
  report_words(words_for(*hazard, pc, facts_.program.registers[hazard->reg].name()), pc,
               hazard->site);
}

}  // namespace ptxgen::validator
