// Facts about the machine, as far as this process may use it.
#pragma once

#include <ptxgen/runtime/device.hpp>
#include <string>

namespace ptxgen::cpu {

std::string host_name();
int host_cores();
/// Physical memory, within the limit of the process's control group.
MemoryInfo host_memory();

}  // namespace ptxgen::cpu
