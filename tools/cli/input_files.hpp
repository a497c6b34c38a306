// The files of `run`, read into the type that the kernel computes in.
#pragma once

#include "cli/problem.hpp"

namespace ptxgen::tools {

struct InputFiles {
  using Fixed = std::function<std::optional<Type>(std::size_t)>;

  /// With no type given, takes the widest of the files'. Throws FileError for a file with a value
  /// that the type cannot hold, or an integer that a type which nobody asked for would round.
  /// A file for whose number `fixed` gives a type is read as that, whatever the others are.
  InputFiles(const std::vector<std::string>& paths, std::optional<Type> given, const Fixed& fixed);

  Type type = Type::F32;
  std::vector<Array> arrays;
  std::vector<FileShape> shapes;
  Element first_element;
  /// A clause for each file that was narrowed, which says how.
  std::vector<std::string> narrowings;
};

/// "f16, which ends at 65504"
std::string range_of(Type type);

}  // namespace ptxgen::tools
