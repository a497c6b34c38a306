#pragma once

#include <atomic>
#include <mutex>
#include <ptxgen/type.hpp>
#include <vector>

namespace ptxgen::cpu {

/// Which bytes of an allocation have ever been written. Any thread may use it.
class Written {
 public:
  explicit Written(u64 bytes) : bytes_(bytes), missing_(bytes) {}

  void add(u64 offset, u64 bytes);
  /// Adds those bytes of a range whose twins, from `from` on in another record, are written.
  void add_from(Written& source, u64 from, u64 offset, u64 bytes);
  void add_all() { is_whole_ = true; }
  bool is_whole() const { return is_whole_.load(std::memory_order_relaxed); }
  bool covers(u64 offset, u64 bytes);

 private:
  /// Calls `visit` with each word of the map that a range touches, and the range's bits in it.
  template <class Visit>
  void for_each_word(u64 offset, u64 bytes, Visit visit);

  u64 bytes_;
  std::atomic<u64> missing_;
  std::atomic<bool> is_whole_ = false;
  /// A bit for each byte. Most allocations are written whole, and never need it.
  std::vector<u64> map_;
  std::once_flag has_map_;
};

}  // namespace ptxgen::cpu
