#include <fmt/format.h>

#include <ptxgen/runtime/errors.hpp>

namespace ptxgen {
namespace {

std::string without_last_newline(std::string text) {
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

}  // namespace

OutOfMemory::OutOfMemory(const std::string& device, std::size_t requested, std::size_t free)
    : Error(fmt::format("{} is out of memory: {} bytes were asked for, and {} are free", device,
                        requested, free)),
      requested_(requested),
      free_(free) {}

JitError::JitError(const std::string& summary, std::string log)
    : Error(log.empty() ? summary : summary + "\n" + log), log_(std::move(log)) {}

KernelFault::KernelFault(Finding finding, Place place)
    : Error(without_last_newline(to_text({&finding, 1}))),
      finding_(std::move(finding)),
      place_(place) {}

}  // namespace ptxgen
