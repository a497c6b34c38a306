// Matrices in global and shared memory, and copies from the one to the other.
#pragma once

#include <map>
#include <ptxgen/dsl/builder.hpp>
#include <ptxgen/layout.hpp>

namespace ptxgen {

struct Extent {
  int rows = 0;
  int cols = 0;

  bool operator==(const Extent&) const = default;
};

struct Window;

/// A matrix in global memory, whose size is known only when the kernel runs.
struct GlobalMatrix {
  Global<std::byte> data;
  Type element;
  Layout layout;
  Val<u32> rows;  ///< below 2^31, as are the columns
  Val<u32> cols;
  Val<u32> stride;  ///< elements from one row to the next, or if column-major, one column
  /// A promise, in bytes: this power of two divides the address, the stride and the length of a
  /// row (or column). Up to 16, more is faster.
  int alignment;
  /// If set, it replaces the stride: the elements from `data` to a row (or column). The row may be
  /// past the last, in which case `exists` is false and the answer is not used.
  std::function<Val<u64>(const Val<u32>& row, const Val<bool>& exists)> gather{};

  /// The part that begins at an element, as large as the tile that it is copied to.
  Window at(Arg<u32> row, Arg<u32> col) const;
  /// A matrix that is laid out alike, with another start and size.
  GlobalMatrix viewing(const Global<std::byte>& start, Arg<u32> row_count,
                       Arg<u32> col_count) const {
    return {start,  element,   layout, Val<u32>(row_count), Val<u32>(col_count),
            stride, alignment, gather};
  }
};

/// A place in a matrix. It may reach past the matrix's edges, where it reads as zeros.
struct Window {
  GlobalMatrix matrix;
  Val<u32> row;
  Val<u32> col;
};

/// How a matrix lies in shared memory.
struct TileFormat {
  Type element = Type::F32;
  Extent extent{};
  Layout layout = Layout::RowMajor;
  /// Spare elements after each row (or column). With none given, the tile is swizzled instead.
  std::optional<int> padding{};

  int bytes() const;
  bool operator==(const TileFormat&) const = default;
};

/// A matrix in shared memory, arranged so that ldmatrix meets no bank conflicts.
///
/// Rows are cut into 16-byte chunks, permuted by row number. Only at() knows the permutation, so
/// writers and readers cannot disagree; an access must stay within one chunk.
///
/// A tile is a view: copying it emits nothing. It never synchronises; order writes before reads
/// with a Pipeline or Builder::barrier().
class SharedTile {
 public:
  /// The addresses at constant distances from one element, which share most of their arithmetic.
  /// Use a cursor only in the block that made it.
  class Cursor;

  /// Allocates a tile.
  SharedTile(Builder& k, detail::Text name, const TileFormat& format);
  /// Views memory that is aligned to 128 bytes, or for a padded tile, to 16.
  SharedTile(const Shared<std::byte>& data, const TileFormat& format, Site site = Site::current());

  const TileFormat& format() const { return format_; }
  const Shared<std::byte>& data() const { return data_; }
  /// The same memory, with rows and columns exchanged.
  SharedTile transposed() const;

  Shared<std::byte> at(Arg<u32> row, Arg<u32> col) const;
  Cursor from(Arg<u32> row, Arg<u32> col) const;

 private:
  Shared<std::byte> data_;
  TileFormat format_;
};

class SharedTile::Cursor {
 public:
  Shared<std::byte> at(int rows_down, int cols_right);

 private:
  friend SharedTile;
  Cursor(const SharedTile& tile, Arg<u32> row, Arg<u32> col);

  SharedTile tile_;
  Val<u32> row_;
  Val<u32> col_;
  Site site_;
  std::map<std::pair<int, int>, Shared<std::byte>> known_;
};

/// Fills a tile from global memory, with every thread of the block. A barrier must follow.
void copy(const SharedTile& to, const Window& from, Site site = Site::current());
/// The same from another tile of floats, converting them.
void copy(const SharedTile& to, const SharedTile& from, Site site = Site::current());

}  // namespace ptxgen
