#pragma once

#include <stdexcept>
#include <string>

namespace ptxgen {

/// A line of the caller's C++. As a default argument, Site::current() names the call.
///
/// It stands in for std::source_location, which clang 14 cannot take from libstdc++.
struct Site {
  const char* file = nullptr;
  int line = 0;

  static constexpr Site current(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
};

/// The base of everything that the library throws.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Text that is not PTX. what() reads `name:line:column: reason`.
class ParseError : public Error {
 public:
  ParseError(const std::string& name, int line, int column, const std::string& reason);

  int line() const { return line_; }
  int column() const { return column_; }

 private:
  int line_;
  int column_;
};

/// A misuse of the builder. what() reads `file:line: reason`, for the C++ line at fault.
class BuildError : public Error {
 public:
  BuildError(Site site, const std::string& reason);

  Site site() const { return site_; }
  /// what() without the place.
  const char* reason() const { return what() + place_length_; }

 private:
  Site site_;
  std::size_t place_length_;
};

/// A call whose arguments are of the wrong number, type or range.
class ArgumentError : public Error {
 public:
  using Error::Error;
};

/// Sizes that disagree with each other, or with the buffers that should hold them.
class ShapeError : public ArgumentError {
 public:
  using ArgumentError::ArgumentError;
};

}  // namespace ptxgen
