// The warp's matrix instructions. Here are those that move 8×8 tiles of 16-bit elements, of which
// one register holds one across a warp, row after row.
#include "cpu/steps/addressing.hpp"
#include "cpu/steps/fragments.hpp"
#include "cpu/steps/steps.hpp"

namespace ptxgen::cpu {
namespace {

using isa::Op;

constexpr unsigned kTileRows = 8;
constexpr unsigned kRowBytes = 16;

using CopyTile = void (*)(u32* to, const std::byte* const* rows);

void copy_tile(u32* to, const std::byte* const* rows) {
  for (std::size_t row = 0; row < kTileRows; ++row) std::memcpy(to + 4 * row, rows[row], kRowBytes);
}

void transpose_tile(u32* to, const std::byte* const* rows) {
  auto* elements = reinterpret_cast<std::byte*>(to);
  for (std::size_t row = 0; row < kTileRows; ++row) {
    for (std::size_t col = 0; col < kTileRows; ++col)
      std::memcpy(elements + 2 * (col * kTileRows + row), rows[row] + 2 * col, 2);
  }
}

CopyTile transposer(const Group& group) {
  return group.simd().transpose_tile != nullptr ? group.simd().transpose_tile : transpose_tile;
}

/// A warp's part of a register or constant, copied or transposed.
struct alignas(64) Tile {
  std::array<u32, kWarpLanes> words;

  Tile(const Group& group, Slot slot, unsigned warp, CopyTile copy) {
    const Row source = group.row(slot);
    std::array<const std::byte*, kTileRows> rows{};
    for (std::size_t row = 0; row < kTileRows; ++row)
      rows[row] =
          source.data + 4 * ((std::size_t{warp} * kWarpLanes + 4 * row) & source.index_mask);
    copy(words.data(), rows.data());
  }
};

/// Finds the rows of the tiles, whose addresses the first lanes of each warp give.
void locate_rows(const Step& step, Group& group, LaneMask lanes, std::size_t tiles, Access access,
                 PerLane<std::byte*>& rows) {
  const u32 addressing = LaneMask::first(static_cast<unsigned>(tiles) * kTileRows).warp(0);
  for (unsigned warp = 0; warp < kWarps; ++warp) lanes -= LaneMask::of_warp(warp, ~addressing);
  const Address& address = step.addresses[0];
  if (address.space == Space::Generic) {
    for (const unsigned lane : lanes) {
      if (Pointer::of(address, group, lane).space != Space::Shared)
        group.fault(step, lane, "the address is not in shared memory");
    }
  }
  locate(step, address, group, lanes, kRowBytes, access, rows);
}

template <bool Transposes>
void load_matrices(const Step& step, Group& group, LaneMask lanes) {
  const std::size_t tiles = step.out.size();
  PerLane<std::byte*> rows;
  locate_rows(step, group, lanes, tiles, Access::Read, rows);
  const CopyTile copy = Transposes ? transposer(group) : copy_tile;
  for (unsigned warp = 0; warp < kWarps; ++warp) {
    if (lanes.warp(warp) == 0) continue;
    const std::size_t first = std::size_t{warp} * kWarpLanes;
    for (std::size_t i = 0; i < tiles; ++i)
      copy(group.words(step.out[i]) + first, &rows[first + i * kTileRows]);
  }
}

template <bool Transposes>
void store_matrices(const Step& step, Group& group, LaneMask lanes) {
  const std::size_t tiles = step.in.size();
  PerLane<std::byte*> rows;
  locate_rows(step, group, lanes, tiles, Access::Write, rows);
  for (unsigned warp = 0; warp < kWarps; ++warp) {
    if (lanes.warp(warp) == 0) continue;
    const std::size_t first = std::size_t{warp} * kWarpLanes;
    for (std::size_t i = 0; i < tiles; ++i) {
      const Tile tile(group, step.in[i], warp, Transposes ? transposer(group) : copy_tile);
      for (std::size_t row = 0; row < kTileRows; ++row)
        std::memcpy(rows[first + i * kTileRows + row], &tile.words[4 * row], kRowBytes);
    }
  }
}

void move_matrix(const Step& step, Group& group, LaneMask lanes) {
  for (unsigned warp = 0; warp < kWarps; ++warp) {
    if (lanes.warp(warp) == 0) continue;
    const Tile tile(group, step.in[0], warp, transposer(group));
    std::memcpy(group.words(step.out[0]) + std::size_t{warp} * kWarpLanes, &tile, sizeof tile);
  }
}

Action action_for(const Step& step) {
  const bool transposes = step.instruction->modifiers.has(isa::Mod::Trans);
  switch (step.operation.op) {
    case Op::Ldmatrix: return transposes ? load_matrices<true> : load_matrices<false>;
    case Op::Stmatrix: return transposes ? store_matrices<true> : store_matrices<false>;
    case Op::Movmatrix: return move_matrix;
    case Op::Mma:
    case Op::WmmaMma: return product_action(step);
    default: return wmma_transfer_action(step);
  }
}

}  // namespace

void implement_matrix(Step& step) {
  step.flow = Step::Flow::WholeWarp;
  step.action = action_for(step);
}

}  // namespace ptxgen::cpu
