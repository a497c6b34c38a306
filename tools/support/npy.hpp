// NumPy's .npy format, versions 1 to 3.
#pragma once

#include "support/array.hpp"
#include "support/files.hpp"

namespace ptxgen::tools {

/// Reads an array of any plain element type, in either byte order and either axis order.
/// Throws FileError.
Array read_npy(const std::filesystem::path& path);

void write_npy(OutputFile& file, const Array& array);

}  // namespace ptxgen::tools
