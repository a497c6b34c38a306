#pragma once

#include <cstddef>
#include <vector>

namespace ptxgen::tools {

/// Throws OutOfMemory unless the host has that much more for this process. The system itself would
/// promise it, and kill the process that collects.
void require_host_memory(std::size_t bytes);

/// An empty vector with that capacity. A large one asks for huge pages, since faulting in small
/// ones takes longer than filling them.
std::vector<std::byte> room_for(std::size_t bytes);

}  // namespace ptxgen::tools
