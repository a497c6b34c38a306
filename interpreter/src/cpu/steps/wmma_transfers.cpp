// wmma.load and wmma.store.
#include <algorithm>

#include "cpu/steps/addressing.hpp"
#include "cpu/steps/fragments.hpp"

namespace ptxgen::cpu {
namespace {

using isa::Op;

Matrix matrix_of(Op op) {
  return op == Op::WmmaLoadA   ? Matrix::A
         : op == Op::WmmaLoadB ? Matrix::B
         : op == Op::WmmaLoadC ? Matrix::C
                               : Matrix::D;
}

/// A matrix in memory, as lines (rows or columns) a stride apart.
class StoredMatrix {
 public:
  /// The most bytes that one has: 512 of f16, or 256 of f32.
  static constexpr std::size_t kMaxBytes = 1024;

  StoredMatrix(const Step& step, Group& group)
      : step_(step),
        group_(group),
        fragment_(*step.instruction, matrix_of(step.operation.op)),
        // A fragment of B is the transpose of B.
        by_rows_((layout_of(*step.instruction) == isa::Mod::Row) !=
                 (step.operation.op == Op::WmmaLoadB)),
        lines_(by_rows_ ? fragment_.rows() : fragment_.cols()),
        length_(fragment_.size() / lines_) {}

  void load(unsigned warp) {
    for_each_piece(warp, Access::Read, [](std::byte* memory, std::byte* packed, u32 bytes) {
      std::memcpy(packed, memory, bytes);
    });
    const unsigned bits = fragment_.element_bits();
    for (unsigned i = 0; i < fragment_.size(); ++i) {
      u64 word = 0;
      std::memcpy(&word, &packed_[i * bits / 8], ceil_div(bits, 8));
      elements_[index_of(i)] = word >> i * bits % 8 & ~u64{0} >> (64 - bits);
    }
    fragment_.pack(group_, warp, step_.out, elements_);
  }

  void store(unsigned warp) {
    fragment_.unpack(group_, warp, step_.in, elements_);
    const std::size_t size = fragment_.element_bits() / 8;
    for (unsigned i = 0; i < fragment_.size(); ++i)
      std::memcpy(&packed_[i * size], &elements_[index_of(i)], size);
    for_each_piece(warp, Access::Write, [](std::byte* memory, std::byte* packed, u32 bytes) {
      std::memcpy(memory, packed, bytes);
    });
  }

 private:
  /// The fragment's index for the `i`th element in memory.
  unsigned index_of(unsigned i) const { return by_rows_ ? i : i % length_ * lines_ + i / length_; }

  u64 the_same_throughout(unsigned warp, Slot slot, const std::string& what) const {
    const u64 value = group_.get(slot, warp * kWarpLanes);
    for (const unsigned lane : LaneMask::of_warp(warp)) {
      if (group_.get(slot, lane) != value)
        group_.fault(step_, lane, "the " + what + " differs among the threads of the warp");
    }
    return value;
  }

  u64 stride_bytes(unsigned warp) const {
    const bool is_given = step_.instruction->operands.size() == 3;
    const u64 elements = is_given ? the_same_throughout(warp, step_.in.back(), "stride") : length_;
    const u64 bits = u64{static_cast<u32>(elements)} * fragment_.element_bits();
    if (bits % 8 != 0)
      group_.fault(step_, warp * kWarpLanes, "the stride is not a whole number of bytes");
    return bits / 8;
  }

  /// The lanes take turns at pieces of 16 bytes. That is the alignment that CUDA promises its users
  /// is enough, although the PTX manual asks for up to 32.
  template <class Move>
  void for_each_piece(unsigned warp, Access access, Move move) {
    the_same_throughout(warp, step_.addresses[0].base, "address");
    const u64 stride = stride_bytes(warp);
    const u32 line_bytes = length_ * fragment_.element_bits() / 8;
    const u32 piece = std::min(line_bytes, 16U);
    for (u32 at = 0; at < lines_ * line_bytes; at += piece) {
      Address address = step_.addresses[0];
      address.offset += at / line_bytes * stride + at % line_bytes;
      const unsigned lane = warp * kWarpLanes + at / piece % kWarpLanes;
      move(locate_one(step_, address, group_, lane, piece, piece, access), &packed_[at], piece);
    }
  }

  const Step& step_;
  Group& group_;
  Fragment fragment_;
  bool by_rows_;
  unsigned lines_;
  unsigned length_;
  std::array<std::byte, kMaxBytes> packed_{};  ///< the lines, with no gaps
  std::array<u64, kMaxBytes> elements_{};
};

template <void (StoredMatrix::*Transfer)(unsigned)>
void transfer(const Step& step, Group& group, LaneMask lanes) {
  StoredMatrix matrix(step, group);
  for (unsigned warp = 0; warp < kWarps; ++warp) {
    if (lanes.warp(warp) != 0) (matrix.*Transfer)(warp);
  }
}

}  // namespace

Action wmma_transfer_action(const Step& step) {
  return step.operation.op == Op::WmmaStore ? transfer<&StoredMatrix::store>
                                            : transfer<&StoredMatrix::load>;
}

}  // namespace ptxgen::cpu
