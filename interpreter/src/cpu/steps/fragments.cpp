#include "cpu/steps/fragments.hpp"

#include <algorithm>

#include "isa/table.hpp"

namespace ptxgen::cpu {
namespace {

using isa::Mod;

Mod format_of(const ir::Instruction& instruction, Matrix matrix) {
  const isa::MatrixFormats formats = isa::matrix_formats(instruction.op(), instruction.modifiers);
  return std::array{formats.a, formats.b, formats.c, formats.d}[static_cast<std::size_t>(matrix)];
}

}  // namespace

Mod layout_of(const ir::Instruction& instruction, int n) {
  for (const Mod mod : instruction.modifiers.all()) {
    if ((mod == Mod::Row || mod == Mod::Col) && n-- == 0) return mod;
  }
  return Mod::None;
}

Fragment::Fragment(const ir::Instruction& instruction, Matrix matrix)
    : matrix_(matrix),
      format_(format_of(instruction, matrix)),
      element_bits_(static_cast<unsigned>(isa::stored_bits(format_, instruction.modifiers))),
      per_register_(std::max(32 / element_bits_, 1U)) {
  const isa::MatrixShape shape = instruction.modifiers.shape();
  rows_ = static_cast<unsigned>(matrix == Matrix::B ? shape.n : shape.m);
  cols_ = static_cast<unsigned>(matrix <= Matrix::B ? shape.k : shape.n);
  products_ = shape.k == 4 && format_of(instruction, Matrix::A) == Mod::F16 ? 4 : 1;
  if (matrix == Matrix::A) runs_along_k_ = layout_of(instruction, 0) == Mod::Row;
  if (matrix == Matrix::B) runs_along_k_ = layout_of(instruction, 1) == Mod::Col;
}

unsigned Fragment::place(unsigned lane, unsigned i) const {
  if (products_ == 4) return place_among_four(lane, i);
  // A lane has two neighbours from each tile of C or D, and a register's worth from the others.
  const unsigned run = matrix_ <= Matrix::B ? per_register_ : 2;
  const unsigned tile = i / run;
  const unsigned tiles_down = rows_ / 8;
  const unsigned tiles_across = cols_ / (4 * run);
  const unsigned down = matrix_ == Matrix::B ? tile / tiles_across : tile % tiles_down;
  const unsigned across = matrix_ == Matrix::B ? tile % tiles_across : tile / tiles_down;
  return (8 * down + lane / 4) * cols_ + (4 * across + lane % 4) * run + i % run;
}

unsigned Fragment::place_among_four(unsigned lane, unsigned i) const {
  // Lanes 4p to 4p + 3 have the upper rows of product p, and those 16 further on the lower.
  const unsigned first_row = 8 * (lane % 16 / 4) + 4 * (lane / 16);
  if (format_ == Mod::F32)
    return (first_row + (lane & 1) + (i & 2)) * cols_ + (i & 4) + (lane & 2) + (i & 1);
  return runs_along_k_ ? (first_row + lane % 4) * cols_ + i : (first_row + i) * cols_ + lane % 4;
}

void Fragment::unpack(const Group& group, unsigned warp, std::span<const Slot> registers,
                      std::span<u64> elements) const {
  const u64 mask = ~u64{0} >> (64 - element_bits_);
  for (unsigned first = 0; first < size() / kWarpLanes; first += per_register_) {
    for (unsigned lane = 0; lane < kWarpLanes; ++lane) {
      const u64 bits = group.get(registers[first / per_register_], warp * kWarpLanes + lane);
      for (unsigned i = 0; i < per_register_; ++i)
        elements[place(lane, first + i)] = bits >> i * element_bits_ & mask;
    }
  }
}

void Fragment::pack(const Group& group, unsigned warp, std::span<const Slot> registers,
                    std::span<const u64> elements) const {
  unsigned first = 0;
  for (const Slot slot : registers) {
    for (unsigned lane = 0; lane < kWarpLanes; ++lane) {
      u64 bits = 0;
      for (unsigned i = 0; i < per_register_; ++i)
        bits |= elements[place(lane, first + i)] << i * element_bits_;
      group.set(slot, warp * kWarpLanes + lane, bits);
    }
    first = (first + per_register_) % (size() / kWarpLanes);
  }
}

}  // namespace ptxgen::cpu
