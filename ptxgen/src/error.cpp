#include <fmt/format.h>

#include <cstring>
#include <ptxgen/error.hpp>

namespace ptxgen {

ParseError::ParseError(const std::string& name, int line, int column, const std::string& reason)
    : Error(fmt::format("{}:{}:{}: {}", name, line, column, reason)),
      line_(line),
      column_(column) {}

BuildError::BuildError(Site site, const std::string& reason)
    : Error(site.file != nullptr ? fmt::format("{}:{}: {}", site.file, site.line, reason) : reason),
      site_(site),
      place_length_(std::strlen(what()) - std::strlen(reason.c_str())) {}

}  // namespace ptxgen
