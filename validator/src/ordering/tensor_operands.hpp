// What the operands of a `tcgen05` instruction say: which cells of tensor memory it uses, and which
// bytes of shared memory. The layouts come from the PTX manual, and share nothing with the
// generator's.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>

#include "ordering/mma_operands.hpp"

namespace ptxgen::validator {

constexpr u32 kTensorLanes = 128;
constexpr u32 kTensorColumns = 512;
/// No access takes only part of so many lanes.
constexpr u32 kBandLanes = 16;

/// A word of tensor memory.
struct TensorCell {
  /// CUTLASS keeps the number of a byte in an address's top two bits.
  static TensorCell at(u64 address) {
    return {static_cast<u32>(address >> 16 & 0x3fff), static_cast<u32>(address & 0xffff)};
  }

  u32 lane = 0;
  u32 column = 0;
};

/// Some columns of some bands of lanes.
struct Patch {
  enum class Use : std::uint8_t { Read, Write, Update };

  Use use;
  u32 bands;  ///< a mask
  u32 first;
  u32 end;
};

/// So many rows of 32 bytes of k, or of 16, in shared memory.
struct SharedOperand {
  MatrixDescriptor descriptor;
  u32 rows;
  /// Less than the 16 of a line where fp4 or fp6 is padded, to stand among fp8.
  u32 line_bytes = MatrixDescriptor::kLineBytes;
  u32 lines_per_tile = MatrixDescriptor::kLinesPerTile;
  /// Transposed bytes: two tiles have the same 16 rows, and each has half of k.
  bool has_wide_tiles = false;

  u32 tiles() const { return rows / 8; }
  MatrixDescriptor::Lines lines_of(u32 tile) const {
    return has_wide_tiles ? descriptor.lines_of(tile / 2, tile % 2) : descriptor.lines_of(tile);
  }
  /// The offset just past the last byte that is read.
  u32 end() const;
  /// Calls `visit(offset, bytes)` for all that is read.
  void for_each_range(const std::function<void(u32, u32)>& visit) const;
};

/// The objection to a `tcgen05.ld` or `st` whose first source is not the same throughout the warp.
constexpr const char* kAddressesDiffer =
    "the threads of a warp give different addresses in tensor memory, and must all give the first "
    "lane's";

/// The value of an instruction's nth source, counting each register of a vector.
using SourceValues = std::function<u64(std::size_t)>;

/// What a `tcgen05.ld`, `st`, `cp` or `mma` touches. For a pair it is the same in both blocks.
struct Footprint {
  static Footprint of(const ir::Instruction& instruction, const SourceValues& sources);

  /// Why it cannot be carried out. If there is a reason, the rest means nothing.
  std::string objection{};
  /// The instruction is valid, and the objection names what is not modelled.
  bool is_our_limit = false;
  bool is_paired = false;
  std::vector<Patch> patches{};
  std::vector<SharedOperand> operands{};

  /// The mask of the blocks that it touches, if the block of that rank issues it.
  u32 ranks(u32 rank) const { return is_paired ? 3U << (rank & ~1U) : 1U << rank; }
};

/// A `tcgen05.ld` or a `tcgen05.st`.
struct TensorTransfer : Footprint {
  TensorTransfer(const ir::Instruction& instruction, const SourceValues& sources);

  /// Where a register of a lane of the warp is kept. If packed, its upper half is in the next
  /// column.
  TensorCell cell_of(u32 lane, u32 reg) const;

  isa::Mod shape;
  bool is_packed;
  TensorCell start;
  u32 to_second_half = 0;
  u32 registers;
};

/// A `tcgen05.cp`. Its one operand is the source.
struct TensorCopy : Footprint {
  TensorCopy(const ir::Instruction& instruction, const SourceValues& sources);

  /// The row that a lane gets.
  u32 row_at(u32 lane) const;

  isa::Mod spread;
};

/// A `tcgen05.mma`. Its operands are B, and then A unless that is in tensor memory.
struct TensorProduct : Footprint {
  struct Scales {
    TensorCell start;
    u32 first_byte = 0;
  };

  TensorProduct(const ir::Instruction& instruction, const SourceValues& sources);

  /// The row of its block's part of A that a lane works on, if any.
  std::optional<u32> row_at(u32 lane) const;
  /// A pair with 64 rows each has the second half of N in the upper 64 lanes.
  bool is_folded() const { return is_paired && rows == 64; }
  u32 columns() const { return is_folded() ? n / 2 : n; }

  u32 rows = 0;  ///< of each block
  u32 n = 0;
  u32 k = 0;
  isa::Mod a_format{};
  isa::Mod b_format{};
  isa::Mod d_format{};
  bool negates = false;
  bool saturates = false;
  bool accumulates = false;
  u32 halvings = 0;  ///< of the accumulators, before they are added to
  TensorCell d;
  std::optional<TensorCell> a{};
  /// A bit for each lane whose result is not stored, in the first block and then in the second.
  std::array<u32, 2 * kTensorLanes / 32> lanes_left_out{};

  u32 scales_in_row = 0;
  isa::Mod scale_format{};
  Scales a_scales{};
  Scales b_scales{};

 private:
  void read_formats(const isa::Modifiers& modifiers, u32 descriptor);
  void add_operand(u64 descriptor, bool is_transposed, isa::Mod format, u32 count);
  void add_patches();
};

}  // namespace ptxgen::validator
