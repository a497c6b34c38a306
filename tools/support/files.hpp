#pragma once

#include <filesystem>
#include <initializer_list>
#include <ptxgen/error.hpp>
#include <string>
#include <string_view>

namespace ptxgen::tools {

/// A file that cannot be read or written, or is not what it should be.
class FileError : public Error {
 public:
  FileError(const std::filesystem::path& path, std::string_view reason);
};

/// The whole of a file or a pipe. Throws FileError if that is over `limit` bytes.
std::string read_file(const std::filesystem::path& path, std::size_t limit);

/// A file that appears whole or not at all: what was there before stays until commit().
/// A device or a pipe is written directly.
class OutputFile {
 public:
  /// Throws FileError if the path plainly cannot be written, so that this is known before the work.
  explicit OutputFile(std::filesystem::path path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void write(std::initializer_list<std::string_view> parts);
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path resolved_;
  std::filesystem::path temporary_;
};

}  // namespace ptxgen::tools
