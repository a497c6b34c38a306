// Matrices spread over the registers of a warp, for the tensor cores.
#pragma once

#include <ptxgen/tile/register_tile.hpp>
#include <vector>

namespace ptxgen {

/// The part of a block's tile that this thread's warp computes.
struct WarpTile {
  Val<u32> row;
  Val<u32> col;
  Extent extent;

  /// Cuts `block` evenly among a grid of the block's warps.
  static WarpTile of(Builder& k, Extent block, Extent warps, Site site = Site::current());
};

class Accumulator;

/// One slice of an f16 or bf16 operand, kDepth deep, or of an fp8 one, twice as deep.
class Fragment {
 public:
  static constexpr int kDepth = 16;
  enum class Side : std::uint8_t {
    A,  ///< `length` rows by kDepth columns
    B,  ///< kDepth rows by `length` columns
  };

  /// Declares registers, to be filled by load(). `length` is a multiple of 16, or for a B that is
  /// filled through words(), of 8.
  Fragment(Builder& k, Side side, Type element, int length, Site site = Site::current());
  Fragment(Fragment&&) = default;
  /// It would emit nothing; use load().
  Fragment& operator=(Fragment&&) = delete;

  /// Another name for the same registers.
  Fragment alias() const;

  /// Reads the part of a tile, in either layout, that begins at an element. Both coordinates must
  /// be multiples of 8. A tile of fp8 must be K-major, and is read from a multiple of 16 along K.
  void load(const SharedTile& tile, Arg<u32> row, Arg<u32> col);

  /// Rounds kDepth columns of sums, from a multiple of that, into an A fragment. No data moves
  /// between lanes, so one product can feed the next.
  void take(Accumulator& sums, int first_col, Site site = Site::current());

  /// Its registers, to be filled some other way, such as by dequantising. Each 16×16 square has
  /// four, for its quarters: upper left, lower left, upper right, lower right. Of a quarter, lane l
  /// holds line l/4 (a row of A, a column of B), at depths 2(l%4) and the next.
  std::span<Var<u32>> words() { return words_; }

  Side side() const { return side_; }
  Type element() const { return element_; }
  int depth() const { return kDepth * 2 / size_of(element_); }
  int length() const { return static_cast<int>(words_.size()) * 4; }

 private:
  friend class Accumulator;
  friend class WarpgroupSums;
  friend Fragment load_a(const SharedTile& tile, const WarpTile& warp, int depth, Site site);
  friend Fragment load_b(const SharedTile& tile, const WarpTile& warp, int depth, Site site);
  Fragment(Side side, Type element) : side_(side), element_(element) {}
  /// Another name for the registers of one 16×16 square.
  Fragment square(int index) const;
  Fragment(detail::Emitter& emitter, Side side, Type element, int length, Site site);

  Side side_;
  Type element_;
  std::vector<Var<u32>> words_;
};

/// The warp's rows of A, or columns of B, from `depth` along the summed dimension.
Fragment load_a(const SharedTile& tile, const WarpTile& warp, int depth,
                Site site = Site::current());
Fragment load_b(const SharedTile& tile, const WarpTile& warp, int depth,
                Site site = Site::current());

/// A warp's f32 sums, zero at first. Its rows are a multiple of 16, and its columns of 8.
///
/// Lane l holds the elements at rows l/4 + 8i and columns 2(l%4) + 8j + {0, 1}.
class Accumulator : public RegisterTile {
 public:
  Accumulator(Builder& k, Extent extent, Site site = Site::current());

  Extent extent() const { return extent_; }

  /// Adds a × b, on the tensor cores.
  void add_product(const Fragment& a, const Fragment& b, Site site = Site::current());
  /// The same for a b that is narrower than the sums, and goes with the columns from `first_col`.
  void add_product(const Fragment& a, const Fragment& b, int first_col,
                   Site site = Site::current());
  /// Adds a × b in f32 arithmetic, on any target. It takes the rows of a from `first_row` and all
  /// of b. The tiles hold f32, f16 or bf16, and a is row-major.
  void add_product(const SharedTile& a, Arg<u32> first_row, const SharedTile& b);

  /// Own row i is first_own_row() + row_step(i), and likewise for columns.
  Val<u32> first_own_row() const { return builder().lane() / 4; }
  Val<u32> first_own_col() const { return builder().lane() % 4 * 2; }
  static constexpr int row_step(int i) { return 8 * i; }
  static constexpr int col_step(int j) { return j / 2 * 8 + j % 2; }
  /// The consecutive lanes that share a row.
  static constexpr int kLanesPerRow = 4;

 private:
  friend class WarpgroupSums;
  Accumulator(Builder& k, Extent extent, RegisterLayout layout, Site site)
      : RegisterTile(k, std::move(layout), site), extent_(extent) {}

  Extent extent_;
};

}  // namespace ptxgen
