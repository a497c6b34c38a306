// The instruction table's samples, with the registers that nvcc's PTX has.
#pragma once

#include <string>
#include <vector>

namespace ptxgen::fuzz {

/// For each row that has any, about `limit` instructions, of a line each.
std::vector<std::vector<std::string>> instructions_by_row(std::size_t limit);

/// A module around a body of those, in which their addresses are valid.
std::string module_around(const std::string& body);

}  // namespace ptxgen::fuzz
