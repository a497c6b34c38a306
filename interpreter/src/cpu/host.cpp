#include "cpu/host.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <thread>

namespace ptxgen::cpu {
namespace {

/// What follows `key` on the first line of a file that begins with it.
std::optional<std::string> field(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key))
      return line.substr(std::min(line.find_first_not_of(" \t:", key.size()), line.size()));
  }
  return std::nullopt;
}

std::optional<std::size_t> number(const char* path, std::string_view key = "") {
  const std::string text = field(path, key).value_or("");
  std::size_t value = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc{})
    return std::nullopt;
  return value;
}

std::size_t pages_as_bytes(int name) {
  return static_cast<std::size_t>(sysconf(name)) * static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
}

}  // namespace

std::string host_name() { return field("/proc/cpuinfo", "model name").value_or("CPU"); }

int host_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

MemoryInfo host_memory() {
  const std::optional<std::size_t> available_kib = number("/proc/meminfo", "MemAvailable");
  MemoryInfo memory{pages_as_bytes(_SC_PHYS_PAGES),
                    available_kib ? *available_kib * 1024 : pages_as_bytes(_SC_AVPHYS_PAGES)};
  if (const std::optional<std::size_t> limit = number("/sys/fs/cgroup/memory.max")) {
    // Cached files count against the limit too, but give way.
    const std::size_t used = number("/sys/fs/cgroup/memory.stat", "anon ").value_or(0);
    memory.total = std::min(memory.total, *limit);
    memory.free = std::min(memory.free, *limit - std::min(used, *limit));
  }
  return memory;
}

}  // namespace ptxgen::cpu
