// A block's passes over dense rows.
#pragma once

#include <map>
#include <ptxgen/detail/training.hpp>
#include <ptxgen/dsl.hpp>

namespace ptxgen::kernels {

/// The elements of one of a thread's accesses.
struct Piece {
  std::optional<int> held;  ///< its number, if the row stays in registers
  Val<u32> col;
  Val<bool> exists;
};

/// Declares `rows` and `cols`.
class RowWalk {
 public:
  RowWalk(Builder& k, const RowShare& share);

  const Val<u32>& rows() const { return rows_; }
  const Val<u32>& cols() const { return cols_; }
  int width() const { return share_.width; }
  int held() const { return share_.held; }
  /// Declares a dense matrix with those columns.
  View matrix(const char* name, Type type, const Val<u32>& row_count,
              View::Access access = View::Access::Read) const;

  void for_each(const std::function<void(const Piece&)>& visit) const;
  /// `terms` gives that many values for one element, and each is summed over the row.
  Vals<f32> sums(int count, const std::function<Vals<f32>(const Piece&, int element)>& terms) const;

 private:
  Builder* k_;
  RowShare share_;
  Val<u32> rows_;
  Val<u32> cols_;
};

/// One row of a matrix. Past its end there are zeros.
class RowOf {
 public:
  RowOf(const RowWalk& walk, const View& matrix, const Val<u32>& row)
      : data_(matrix.at({row})), type_(matrix.element()), width_(walk.width()) {}

  /// It is loaded once, or if the row is not held, once in a pass.
  Val<f32> at(const Piece& piece, int element);
  /// Stores `value(element)`, and with `adds`, first adds what is there.
  void store(const Piece& piece, Arg<bool> adds, const std::function<Val<f32>(int)>& value) const;

 private:
  Global<std::byte> data_;
  Type type_;
  int width_;
  /// By the register of the piece's column.
  std::map<std::pair<u32, u64>, Vals<f32>> loaded_;
};

}  // namespace ptxgen::kernels
