#include <fmt/format.h>

#include <ptxgen/runtime/errors.hpp>

namespace ptxgen {

OutOfMemory::OutOfMemory(const std::string& device, std::size_t requested, std::size_t free)
    : Error(fmt::format("{} is out of memory: {} bytes were asked for, and {} are free", device,
                        requested, free)),
      requested_(requested),
      free_(free) {}

JitError::JitError(const std::string& summary, std::string log)
    : Error(log.empty() ? summary : summary + "\n" + log), log_(std::move(log)) {}

}  // namespace ptxgen
