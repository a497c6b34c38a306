#pragma once

#include <filesystem>
#include <fstream>
#include <random>
#include <string>

namespace ptxgen::fuzz {

inline std::string contents_of(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

inline void put(const std::filesystem::path& file, std::string_view bytes) {
  std::ofstream(file, std::ios::binary) << bytes;
}

/// An empty folder that only this user can write, and that is gone afterwards.
struct Scratch {
  Scratch() {
    std::filesystem::create_directory(folder);
    std::filesystem::permissions(folder, std::filesystem::perms::owner_all);
  }
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  const std::filesystem::path folder = std::filesystem::temp_directory_path() /
                                       ("ptxgen-fuzz-" + std::to_string(std::random_device()()));
};

}  // namespace ptxgen::fuzz
