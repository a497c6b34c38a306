#pragma once

#include <filesystem>
#include <optional>
#include <ptxgen/type.hpp>
#include <string>
#include <string_view>

namespace ptxgen {

/// Compiled kernels in a folder, one file for each. docs/runtime.md has the format.
///
/// Any number of threads and processes may share it, without locks: a file appears whole, and is
/// checked whole when it is read. Whatever is wrong on the disk reads as a miss, and never throws.
class DiskCache {
 public:
  /// The one that the environment asks for, with its folder made. There is none if it is turned
  /// off, or if anyone else could put code in it. Throws ArgumentError for a size that is no
  /// number.
  static std::optional<DiskCache> open();

  std::optional<std::string> find(std::string_view key) const;
  /// Also removes the entries that were used longest ago, until the rest fit.
  void store(std::string_view key, std::string_view value) const;

 private:
  DiskCache(std::filesystem::path folder, u64 most_bytes)
      : folder_(std::move(folder)), most_bytes_(most_bytes) {}
  std::filesystem::path path_of(std::string_view key) const;
  void evict() const;

  std::filesystem::path folder_;
  u64 most_bytes_;
};

}  // namespace ptxgen
