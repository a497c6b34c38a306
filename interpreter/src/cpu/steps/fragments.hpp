// Which element of a matrix each lane of a warp holds. The layouts come from the PTX manual, and
// share nothing with the generator's, so that a mistake on one side cannot hide one on the other.
//
// Across a warp, one register of A or B is a tile of eight rows, each spread over four lanes. The
// manual leaves wmma's layouts open; here they are made of the same tiles as mma's.
#pragma once

#include <span>

#include "cpu/group.hpp"

namespace ptxgen::cpu {

enum class Matrix : std::uint8_t { A, B, C, D };

/// One operand of a warp's matrix instruction. B is taken as n by k, so that its rows meet A's.
class Fragment {
 public:
  /// The most elements that an operand has: 16 by 256 bits.
  static constexpr std::size_t kMaxElements = 4096;

  Fragment(const ir::Instruction& instruction, Matrix matrix);

  isa::Mod format() const { return format_; }
  unsigned element_bits() const { return element_bits_; }
  unsigned elements_per_register() const { return per_register_; }
  unsigned rows() const { return rows_; }
  unsigned cols() const { return cols_; }
  /// An `mma.m8n8k4` of f16 is four separate products. Their matrices follow one another.
  unsigned products() const { return products_; }
  unsigned size() const { return products_ * rows_ * cols_; }

  /// Copies a warp's elements out of its registers, row after row. Each is in the low bits.
  void unpack(const Group& group, unsigned warp, std::span<const Slot> registers,
              std::span<u64> elements) const;
  /// The reverse. Registers beyond those that the elements need repeat them.
  void pack(const Group& group, unsigned warp, std::span<const Slot> registers,
            std::span<const u64> elements) const;

 private:
  /// The index of a lane's `i`th element.
  unsigned place(unsigned lane, unsigned i) const;
  unsigned place_among_four(unsigned lane, unsigned i) const;

  Matrix matrix_;
  isa::Mod format_;
  unsigned element_bits_;
  unsigned per_register_;
  unsigned rows_;
  unsigned cols_;
  unsigned products_;
  bool runs_along_k_ = true;  ///< whether a lane's elements do, where there are four products
};

/// The nth `.row` or `.col` of an instruction.
isa::Mod layout_of(const ir::Instruction& instruction, int n = 0);

// The parts of implement_matrix().
Action product_action(const Step& step);
/// Whether a step is an `mma.m16n8` into f32 whose sources are rows: A, then B, then C.
bool is_tile_product(const Step& step);
Action wmma_transfer_action(const Step& step);

}  // namespace ptxgen::cpu
