#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/problem.hpp"

namespace ptxgen::tools {

Status list_kernels(const Options& /*options*/) {
  for (const Family& family : all_families())
    fmt::print("{:<16} {}\n", family.name, family.summary);
  return Status::Fine;
}

Status list_devices(const Options& /*options*/) {
  for (int index = 0; index < Device::count(); ++index) {
    try {
      const Device device = Device::open(index);
      const MemoryInfo memory = device.memory();
      const auto gib = [](std::size_t bytes) { return static_cast<double>(bytes) * 0x1p-30; };
      fmt::print("{:<7} {}, compute capability {}, {}, {} {}, {:.1f} of {:.1f} GiB free\n",
                 device.label(), device.name(), device.capability().text(), device.target().name(),
                 device.processors(), device.is_gpu() ? "multiprocessors" : "threads",
                 gib(memory.free), gib(memory.total));
    } catch (const NoDevice& error) {
      fmt::print(stderr, "ptxgen: note: {}\n", error.what());
    }
  }
  if (Device::count() == 1)
    fmt::print(stderr, "ptxgen: note: no GPU: {}\n", Device::open("auto").fallback_reason());
  return Status::Fine;
}

}  // namespace ptxgen::tools
