#include "support/host_memory.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <memory>
#include <ptxgen/runtime.hpp>

namespace ptxgen::tools {
namespace {

constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;

/// What `ulimit -v` leaves.
std::size_t free_address_space() {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0) return SIZE_MAX;
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  const std::size_t used = pages * static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return limit.rlim_cur - std::min<std::size_t>(used, limit.rlim_cur);
}

}  // namespace

void require_host_memory(std::size_t bytes) {
  if (bytes < kHugePageBytes) return;  // not worth the asking
  const std::size_t free = std::min(Device::open("cpu").memory().free, free_address_space());
  if (bytes > free) throw OutOfMemory("the host", bytes, free);
}

std::vector<std::byte> room_for(std::size_t bytes) {
  std::vector<std::byte> room;
  room.reserve(bytes);
  void* first = room.data();
  if (std::align(kHugePageBytes, kHugePageBytes, first, bytes) != nullptr)
    madvise(first, bytes / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
  return room;
}

}  // namespace ptxgen::tools
