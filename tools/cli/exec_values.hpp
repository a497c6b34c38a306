// The values of `ptxgen exec`'s options.
#pragma once

#include <functional>
#include <ptxgen/argument.hpp>
#include <ptxgen/module.hpp>
#include <string_view>

namespace ptxgen::tools {

using FindBuffer = std::function<DeviceSpan(std::string_view name)>;

/// Reads one --arg. Throws ArgumentError.
Argument parse_argument(std::string_view text, const Parameter& parameter,
                        const FindBuffer& find_buffer);

}  // namespace ptxgen::tools
