// What stands before the data in NumPy's .npy format, versions 1 to 3.
#pragma once

#include "support/array.hpp"
#include "support/files.hpp"

namespace ptxgen::tools {

struct NpyHeader {
  Element element;
  Shape shape;
  bool is_big_endian = false;
  bool is_column_major = false;

  /// Leaves the file at its data. Throws FileError.
  static NpyHeader read(InputFile& file);
  /// For little-endian data in row-major order.
  static std::string text(const Element& element, const Shape& shape);

  /// The length of the runs of bytes that the other byte order reverses.
  std::size_t word_bytes() const;
};

}  // namespace ptxgen::tools
