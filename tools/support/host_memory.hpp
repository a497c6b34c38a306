#pragma once

#include <ptxgen/runtime/device.hpp>

namespace ptxgen::tools {

inline std::size_t free_host_bytes() { return Device::open("cpu").memory().free; }

}  // namespace ptxgen::tools
