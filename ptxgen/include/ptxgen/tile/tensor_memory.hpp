// Matrices in the tensor memory of sm_100a, for its tensor cores (`tcgen05`).
#pragma once

#include <ptxgen/tile/warpgroup.hpp>

namespace ptxgen {

/// Some columns of a block's tensor memory: 128 rows of f32 accumulators, or of a 16-bit A.
///
/// The issuer multiplies into a tile, and consumers load and store it. A tile is a view, and never
/// synchronises: hand it from one to the other through a Channel.
class TensorTile {
 public:
  static constexpr int kRows = 128;

  int cols() const { return cols_; }
  /// A multiple of 8 of its columns.
  TensorTile columns(Arg<u32> first, int count) const;

  // For the issuer. MMAs run in the background, in the order in which they were started.

  /// Starts a × b, which is added to the tile or else replaces it. The tiles are as for
  /// WarpgroupSums. In a pair of blocks, each has its own rows of a and half the columns of b, and
  /// gets its own rows of the whole product.
  void start_product(const AsyncTile& a, Arg<u32> first_row, const AsyncTile& b,
                     Arg<bool> adds) const;
  /// The same for an a that was stored with the type of b.
  void start_product(const TensorTile& a, const AsyncTile& b, Arg<bool> adds) const;

  // For consumers. All the threads of a warp must take part, and the move is over on return.

  /// Registers of its shape, in which each warp has 32 consecutive rows.
  WarpgroupSums registers(Site site = Site::current()) const;
  void load(WarpgroupSums& to, Site site = Site::current()) const;
  /// As f32, or as f16 or bf16, which take the first half of the columns.
  void store(WarpgroupSums& from, Type element = Type::F32, Site site = Site::current()) const;

 private:
  friend class TensorMemory;
  TensorTile(Builder& k, const Val<u32>& address, int cols)
      : k_(&k), address_(address), cols_(cols) {}

  template <class Left>
  void multiply(Type element, int depth, const Left& left, Layout layout_of_a, const AsyncTile& b,
                const Arg<bool>& adds) const;
  template <class Move>
  void for_each_move(WarpgroupSums& sums, Site site, const Move& move) const;

  Builder* k_;
  Val<u32> address_;
  int cols_;
};

/// A block's allocation. In a cluster, which must be of two blocks, it is the pair's.
///
/// Make it before Roles::run(), and close it afterwards.
class TensorMemory {
 public:
  static constexpr int kMostColumns = 512;

  TensorMemory(Builder& k, detail::Text name, int cols);

  /// All of it. Ask within a role.
  TensorTile tile() const;
  /// Waits for every thread, and frees it.
  void close(Site site = Site::current()) const;

 private:
  Builder* k_;
  int cols_;
  Shared<u32> address_;
};

}  // namespace ptxgen
