// Matrices spread over the registers of many threads.
#pragma once

#include <functional>
#include <ptxgen/dsl/warp.hpp>
#include <ptxgen/tile/tile.hpp>
#include <vector>

namespace ptxgen {

/// Which positions along one axis of a tile each thread holds.
///
/// An atom is repeated along the axis. A position within it is a number of several digits, each of
/// which counts either a thread's own elements or threads.
struct AxisLayout {
  struct Digit {
    int count = 1;
    int thread_stride = 0;  ///< from one thread that it counts to the next; 0 for own elements
  };

  std::vector<Digit> atom{};  ///< the lowest digit first
  int repeats = 1;

  int length() const;
  /// How many positions a thread holds, and how many of them at a time are consecutive.
  int own() const;
  int run() const { return !atom.empty() && atom[0].thread_stride == 0 ? atom[0].count : 1; }
  /// A thread's own position i is first(thread) + step(i).
  Val<u32> first(const Val<u32>& thread) const;
  int step(int i) const;
};

struct RegisterLayout {
  AxisLayout rows;
  AxisLayout cols;

  /// A warp's accumulators for `mma.sync`: a multiple of 8 rows and of 8 columns.
  static RegisterLayout of_mma(Extent extent);
  /// A warpgroup's for `wgmma`, in which each warp has 16 of every 64 rows.
  static RegisterLayout of_wgmma(Extent extent);
  /// A warpgroup's for 128 rows of tensor memory, of which each warp has 32.
  static RegisterLayout of_tensor_memory(int cols);
};

/// A matrix of f32 in registers, zero at first. A thread holds the elements at which its own rows
/// cross its own columns, both numbered from 0.
class RegisterTile {
 public:
  using Update = std::function<Val<f32>(const Var<f32>& element, int i, int j)>;
  using Condition = std::function<Val<bool>(int i, int j)>;

  RegisterTile(Builder& k, RegisterLayout layout, Site site = Site::current());
  RegisterTile(RegisterTile&&) = default;
  RegisterTile& operator=(RegisterTile&&) = delete;

  const RegisterLayout& layout() const { return layout_; }
  int own_rows() const { return own_.rows; }
  int own_cols() const { return own_.cols; }
  Var<f32>& own(int i, int j, Site site = Site::current());
  /// Where an own row or column lies in the tile.
  Val<u32> row(int i) const;
  Val<u32> col(int j) const;

  /// The same registers, with rows and columns exchanged.
  RegisterTile transposed();

  void clear();
  /// Replaces each element.
  void map(const Update& update);
  void map(const std::function<Val<f32>(const Var<f32>& element)>& update);
  RegisterTile& operator*=(Arg<f32> factor);
  // These take a value for each own row.
  RegisterTile& operator*=(const Vals<f32>& of_rows);
  RegisterTile& operator-=(const Vals<f32>& of_rows);
  /// Replaces the elements at which a condition does not hold.
  void keep_where(const Condition& condition, Arg<f32> otherwise);

  /// For each own row, the sum, minimum or maximum of the thread's own elements.
  Vals<f32> fold_rows(Reduce operation);
  /// Completes one of those over the threads that share the row, which must be of one warp. All its
  /// lanes must take part.
  Val<f32> across_row(Reduce operation, Arg<f32> own) const;
  /// Both: the result for the whole of each own row.
  Vals<f32> reduce_rows(Reduce operation);

  /// Reads or writes the part of a matrix of f32, f16 or bf16 that the tile covers. Past its edges
  /// there are zeros, and nothing is written. The window must be as aligned as its matrix.
  void load(const Window& from, Site site = Site::current());
  void store(const Window& to, Site site = Site::current());

  /// Writes as much of the warp's part as `to` holds, from a row and a column. That tile is
  /// row-major, and is this warp's alone.
  void store(const SharedTile& to, int first_row = 0, int first_col = 0,
             Site site = Site::current());

 protected:
  Builder& builder() const { return *k_; }

 private:
  RegisterTile(Builder& k, RegisterLayout layout, Extent own)
      : k_(&k), layout_(std::move(layout)), own_(own) {}
  std::size_t index_of(int i, int j) const;

  Builder* k_;
  RegisterLayout layout_;
  Extent own_;
  std::vector<Var<f32>> elements_;
};

}  // namespace ptxgen
