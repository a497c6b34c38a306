#include <algorithm>
#include <bit>
#include <ptxgen/dsl/packed.hpp>
#include <ptxgen/tile/tensor_memory.hpp>

#include "tile/descriptors.hpp"
#include "tile/registers.hpp"

namespace ptxgen {
namespace {

using detail::Emitter;
using ir::Atom;
using Team = MmaAtom::Team;

/// An address has its lane above the column.
constexpr int kLane = 1 << 16;
/// The producer and the issuer have the warps before it.
constexpr u32 kAllocatingWarp = 2;
/// Of 8 columns each. A longer move would want more than 64 consecutive registers.
constexpr unsigned kMostGroupsInMove = 16;

u32 allocated_for(int cols) { return std::max(std::bit_ceil(static_cast<u32>(cols)), 32U); }

std::string for_group(std::string_view pattern, const Builder& k) {
  return fmt::format(fmt::runtime(pattern), k.cluster_blocks());
}

/// The shape, the types, and which operands have k across their lines.
u32 instruction_descriptor(const MmaAtom& atom, Extent extent, Layout of_a, Layout of_b) {
  const auto number_of = [](Type type) { return u32{type == Type::BF16 || type == Type::E5M2}; };
  constexpr u32 kIntoF32 = 1 << 4;
  return kIntoF32 | number_of(atom.a) << 7 | number_of(atom.b) << 10 |
         u32{of_a == Layout::ColumnMajor} << 15 | u32{of_b == Layout::RowMajor} << 16 |
         static_cast<u32>(extent.cols / 8) << 17 | static_cast<u32>(extent.rows / 16) << 24;
}

}  // namespace

TensorMemory::TensorMemory(Builder& k, detail::Text name, int cols)
    : k_(&k), cols_(cols), address_(k.shared<u32>(name, 1)) {
  const Emitter& emitter = Emitter::of(k);
  const Emitter::Blame blame(Emitter::of(k), name.site);
  if (cols < 8 || cols > kMostColumns || cols % 8 != 0)
    emitter.fail(name.site, "tensor memory has a multiple of 8 columns up to 512, not {}", cols);
  if (k.cluster_blocks() > 2 || k.threads() < kWarpgroupSize || emitter.current_block() != 0) {
    emitter.fail(name.site,
                 "tensor memory is for one block or a pair, of at least 128 threads each, and must "
                 "be made before the roles");
  }
  // The other block of a pair must have begun.
  if (k.cluster_blocks() > 1) k.cluster_barrier();
  k.if_(k.warp_index() == kAllocatingWarp, [&] {
    k.op<void>(for_group("tcgen05.alloc.cta_group::{}.sync.aligned.shared::cta.b32", k), address_,
               allocated_for(cols));
    k.op<void>(for_group("tcgen05.relinquish_alloc_permit.cta_group::{}.sync.aligned", k));
  });
}

TensorTile TensorMemory::tile() const { return {*k_, load(address_), cols_}; }

void TensorMemory::close(Site site) const {
  Builder& k = *k_;
  const Emitter::Blame blame(Emitter::of(k), site);
  k.op<void>("tcgen05.fence::before_thread_sync");
  k.cluster_blocks() > 1 ? k.cluster_barrier() : k.barrier();
  k.if_(k.warp_index() == kAllocatingWarp, [&] {
    k.op<void>("tcgen05.fence::after_thread_sync");
    k.op<void>(for_group("tcgen05.dealloc.cta_group::{}.sync.aligned.b32", k), load(address_),
               allocated_for(cols_));
  });
}

TensorTile TensorTile::columns(Arg<u32> first, int count) const {
  const u64 least = first.value.is_constant() ? first.value.bits : 0;
  if (count < 8 || count % 8 != 0 || static_cast<s64>(least) + count > cols_) {
    Emitter::of(*k_).fail(first.site,
                          "a tile of {} columns cannot give {} from column {}, in a multiple of 8",
                          cols_, count, least);
  }
  return {*k_, address_ + first, count};
}

/// `left(col)` gives the operand for a slice of a.
template <class Left>
void TensorTile::multiply(Type element, int depth, const Left& left, Layout layout_of_a,
                          const AsyncTile& b, const Arg<bool>& adds) const {
  Emitter& emitter = Emitter::of(*k_);
  const Site site = adds.site;
  const int blocks = k_->cluster_blocks();
  const TileFormat& right = b.format();
  const MmaAtom& atom =
      MmaAtom::require(Team::Thread, element, right.element, emitter.target(), site);
  if (cols_ > atom.most_cols || cols_ % 16 != 0)
    emitter.fail(site, "an MMA has a multiple of 16 columns up to 256, not {}", cols_);
  if (right.extent != Extent{depth, cols_ / blocks} || depth % atom.depth != 0) {
    emitter.fail(site, "b must be {}x{}, with a multiple of {} rows, and is {}x{}", depth,
                 cols_ / blocks, atom.depth, right.extent.rows, right.extent.cols);
  }
  const Descriptors of_b(b.transposed(), constant<u32>(0), atom.team, site);
  const u32 descriptor =
      instruction_descriptor(atom, {atom.rows * blocks, cols_}, layout_of_a, right.layout);
  for (int col = 0; col < depth; col += atom.depth) {
    emitter.emit(site, atom.mnemonic(cols_, blocks),
                 {ir::Operand::address(emitter.atom(Arg<u32>(address_)), 0), left(col),
                  emitter.atom(Arg<u64>(of_b.at(0, col))), Atom::integer(descriptor),
                  col == 0 ? emitter.atom(adds) : Atom::integer(1)});
  }
}

void TensorTile::start_product(const AsyncTile& a, Arg<u32> first_row, const AsyncTile& b,
                               Arg<bool> adds) const {
  Emitter& emitter = Emitter::of(*k_);
  const Emitter::Blame blame(emitter, adds.site);
  const TileFormat& format = a.format();
  const u64 least_row = first_row.value.is_constant() ? first_row.value.bits : 0;
  if (least_row % kRows != 0 || static_cast<s64>(least_row) + kRows > format.extent.rows) {
    emitter.fail(adds.site, "a has {} rows, and cannot give 128 from row {}, a multiple of 128",
                 format.extent.rows, least_row);
  }
  const Descriptors of_a(a, Val<u32>(first_row), Team::Thread, adds.site);
  const auto left = [&](int col) { return ir::Operand(emitter.atom(Arg<u64>(of_a.at(0, col)))); };
  multiply(format.element, format.extent.cols, left, format.layout, b, adds);
}

void TensorTile::start_product(const TensorTile& a, const AsyncTile& b, Arg<bool> adds) const {
  Emitter& emitter = Emitter::of(*k_);
  const Emitter::Blame blame(emitter, adds.site);
  const Type element = b.format().element;
  if (!detail::is_half(element))
    emitter.fail(adds.site, "an a in tensor memory holds f16 or bf16, not {}", name_of(element));
  const auto left = [&](int col) {
    return ir::Operand::address(emitter.atom(Arg<u32>(a.address_)), col / 2);
  };
  multiply(element, a.cols_, left, Layout::RowMajor, b, adds);
}

WarpgroupSums TensorTile::registers(Site site) const {
  return {*k_, {kRows, cols_}, RegisterLayout::of_tensor_memory(cols_), site};
}

/// A move has 16 of the warp's rows, which are two own rows of each thread, and a power of two of
/// groups of 8 columns. `move(first_lane, i, first_group, groups)` emits one.
template <class Move>
void TensorTile::for_each_move(WarpgroupSums& sums, Site site, const Move& move) const {
  Emitter& emitter = Emitter::of(*k_);
  const Emitter::Blame blame(emitter, site);
  if (sums.extent() != Extent{kRows, cols_} || sums.of_warp().layout().rows.repeats != 1)
    emitter.fail(site, "these are not the registers() of a tile of {} columns", cols_);
  const Val<u32> of_warp = address_ + k_->warp_index() % 4 * (kWarpSize * kLane);
  for (const int i : {0, 2}) {
    const Atom first_lane = emitter.atom(Arg<u32>(of_warp + 8 * i * kLane));
    for (int group = 0; group < cols_ / 8;) {
      const auto left = static_cast<unsigned>(cols_ / 8 - group);
      const auto groups = static_cast<int>(std::min(std::bit_floor(left), kMostGroupsInMove));
      move(first_lane, i, group, groups);
      group += groups;
    }
  }
}

void TensorTile::load(WarpgroupSums& to, Site site) const {
  Emitter& emitter = Emitter::of(*k_);
  for_each_move(to, site, [&](const Atom& first_lane, int i, int first, int groups) {
    emitter.emit(site, fmt::format("tcgen05.ld.sync.aligned.16x256b.x{}.b32", groups),
                 {corners_of(to.of_warp(), i, 2 * first, 2 * groups, emitter, site),
                  ir::Operand::address(first_lane, s64{8} * first)});
  });
  emitter.emit(site, "tcgen05.wait::ld.sync.aligned");
}

void TensorTile::store(WarpgroupSums& from, Type element, Site site) const {
  Emitter& emitter = Emitter::of(*k_);
  RegisterTile& sums = from.of_warp();
  if (element != Type::F32 && !detail::is_half(element))
    emitter.fail(site, "tensor memory takes f32, f16 or bf16, not {}", name_of(element));
  for_each_move(from, site, [&](const Atom& first_lane, int i, int first, int groups) {
    if (element == Type::F32) {
      return emitter.emit(site, fmt::format("tcgen05.st.sync.aligned.16x256b.x{}.b32", groups),
                          {ir::Operand::address(first_lane, s64{8} * first),
                           corners_of(sums, i, 2 * first, 2 * groups, emitter, site)});
    }
    Vals<u32> pairs;
    for (int j = 2 * first; j < 2 * (first + groups); j += 2) {
      for (const int row : {i, i + 1})
        pairs.push_back(pack(element, sums.own(row, j), sums.own(row, j + 1)));
    }
    emitter.emit(site, fmt::format("tcgen05.st.sync.aligned.16x128b.x{}.b32", groups),
                 {ir::Operand::address(first_lane, s64{4} * first),
                  emitter.vector(detail::untyped(pairs), site)});
  });
  emitter.emit(site, "tcgen05.wait::st.sync.aligned");
}

}  // namespace ptxgen
